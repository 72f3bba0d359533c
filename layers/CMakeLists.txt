add_library(lockstep_layers STATIC
  activation.cpp rearrange.cpp scaling.cpp networks/described.cpp
  batch_norm.cpp channels.cpp conv.cpp dense.cpp dropout.cpp pointwise.cpp pool.cpp
  graph/classifier.cpp graph/epilogue.cpp graph/graph.cpp graph/layer.cpp graph/net.cpp graph/pass.cpp graph/program.cpp
  networks/catalog.cpp networks/convnet.cpp networks/inception_v4.cpp networks/mnist_cnn.cpp
  networks/resnet.cpp networks/xception.cpp
  passes/cut_into_passes.cpp passes/fold_constants.cpp passes/fuse_epilogues.cpp
  passes/fuse_products.cpp)
target_link_libraries(lockstep_layers PUBLIC lockstep_api)
