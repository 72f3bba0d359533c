# By pattern, so that a new layer or network needs no line here.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(lockstep_layer_objects OBJECT ${sources})
target_link_libraries(lockstep_layer_objects PUBLIC lockstep_api)
lockstep_build_quickly(lockstep_layer_objects HEADER common_header)

# Nothing names a layer that registers itself, so the linker would leave it in an archive.
add_library(lockstep_layers INTERFACE)
target_link_libraries(lockstep_layers INTERFACE
  $<TARGET_OBJECTS:lockstep_layer_objects> lockstep_layer_objects)
