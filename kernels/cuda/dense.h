#pragma once

#include <cublas_v2.h>

#include <string>

#include "kernels/api/ops/fused.h"
#include "kernels/cuda/gpu_choice.h"
#include "kernels/cuda/launcher.h"

namespace lockstep::cuda {

// Dense layers, through cuBLAS.
class Dense {
 public:
  Dense(const Gpu& gpu, const DeviceOptions& options);

  Launcher launcher_for(const DenseForward& op) const;
  Launcher launcher_for(const FusedDense& op) const;
  Launcher launcher_for(const DenseBackwardData& op) const;
  Launcher launcher_for(const DenseBackwardWeights& op) const;

  static std::string library_version();

 private:
  struct Factor {
    Tensor matrix;
    cublasOperation_t operation = CUBLAS_OP_N;
  };

  Launcher multiply(const Factor& left, const Factor& right, const Sink& product) const;

  Owned<cublasHandle_t, cublasDestroy> handle_;
  bool allow_tf32_;
  Index workspace_bytes_;
};

}  // namespace lockstep::cuda
