# Highway includes each of these again for each instruction set.
set(vector_sources
  conv/depthwise.cpp conv/matrix.cpp conv/wide_depthwise.cpp
  conv/winograd_transforms.cpp multipliers/bf16.cpp multipliers/paired.cpp
  vector/activation.cpp vector/affine.cpp vector/arena.cpp vector/optimizer.cpp vector/pointwise.cpp
  vector/attention.cpp vector/layer_norm.cpp vector/pooling.cpp vector/resize.cpp
  vector/statistics.cpp)
add_library(lockstep_cpu STATIC ${vector_sources}
  conv/choice.cpp conv/direct.cpp conv/direct_gradient.cpp conv/frozen.cpp conv/onednn.cpp
  conv/packed.cpp conv/phase.cpp conv/pixels.cpp conv/tiling.cpp conv/windows.cpp conv/winograd.cpp
  conv/winograd_frozen.cpp conv/winograd_gradient.cpp conv/winograd_products.cpp
  conv/winograd_sweep.cpp
  group_norm.cpp matrix_product.cpp merged.cpp multipliers/check.cpp row_ops.cpp
  cpu_device.cpp host.cpp images.cpp loss.cpp network_lane.cpp plan.cpp rearrange.cpp
  products.cpp team.cpp)
target_link_libraries(lockstep_cpu
  PUBLIC lockstep_api lockstep_mpi
  PRIVATE system::dnnl system::hwy OpenMP::OpenMP_CXX Threads::Threads)
target_compile_options(lockstep_cpu PRIVATE -fno-math-errno)
# Each target compiles every vector kernel again, and the others would add no speed. The kernels
# keep vectors in arrays, which rules out those of unknown length.
target_compile_definitions(lockstep_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
# These rely on the compiler to vectorise the shared formulas and to unroll loops over colours.
set_source_files_properties(vector/arena.cpp vector/optimizer.cpp images.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# UBSan's checks of pointers push these kernels' arrays of vectors out of the registers, and each
# then takes minutes to compile. ASan still sees every access.
if(LOCKSTEP_SANITIZE MATCHES undefined)
  set_source_files_properties(conv/depthwise.cpp conv/matrix.cpp
    conv/wide_depthwise.cpp conv/winograd_transforms.cpp multipliers/bf16.cpp multipliers/paired.cpp
    PROPERTIES COMPILE_OPTIONS -fno-sanitize=alignment,null,pointer-overflow,object-size,vptr)
endif()
lockstep_build_quickly(lockstep_cpu APART ${vector_sources})
