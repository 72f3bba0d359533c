# By pattern, so that a new layer or network needs no line here.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(lockstep_layers STATIC ${sources})
target_link_libraries(lockstep_layers PUBLIC lockstep_api)
lockstep_build_quickly(lockstep_layers HEADER common_header)
