#include "kernels/cuda/dense.h"

#include <array>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/cuda/fused.h"

namespace lockstep::cuda {
namespace {

void check_cublas(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    fail("cuBLAS failed while {}: {}", doing, cublasGetStatusString(status));
  }
}

cudaDataType type_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::f32) return CUDA_R_32F;
  return tensor.dtype() == DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
}

int extent(const Tensor& matrix, int axis) {
  const Index extent = matrix.shape()[axis];
  if (!std::in_range<int>(extent)) {
    reject("a dense layer of {} is too large for cuBLAS; use a smaller --size",
           matrix.shape().to_string());
  }
  return static_cast<int>(extent);
}

}  // namespace

// The workspace has the size that cuBLAS's guide recommends for the generation.
Dense::Dense(const Gpu& gpu, const DeviceOptions& options)
    : allow_tf32_(options.allow_tf32), workspace_bytes_(Index{gpu.generation >= 9 ? 32 : 4} << 20) {
  cublasHandle_t handle = nullptr;
  check_cublas(cublasCreate(&handle), "starting");
  handle_.reset(handle);
  check_cublas(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
               "setting its math mode");
}

Launcher Dense::launcher_for(const DenseForward& op) const {
  return multiply({op.x}, {op.weights, CUBLAS_OP_T}, Sink(op.y));
}

Launcher Dense::launcher_for(const FusedDense& op) const {
  return fused_launcher(op.product.y, op.finish, [this, dense = op.product](const Tensor& target) {
    return launcher_for(DenseForward{dense.x, dense.weights, target});
  });
}

Launcher Dense::launcher_for(const DenseBackwardData& op) const {
  return multiply({op.dy}, {op.weights}, op.dx);
}

Launcher Dense::launcher_for(const DenseBackwardWeights& op) const {
  return multiply({op.dy, CUBLAS_OP_T}, {op.x}, Sink(op.dweights));
}

// cuBLAS is column-major and so sees every matrix transposed. It is asked for the transposed
// product, in which the factors change places.
Launcher Dense::multiply(const Factor& left, const Factor& right, const Sink& product) const {
  const int rows = extent(product, 0);
  const int columns = extent(product, 1);
  const int depth = extent(left.matrix, left.operation == CUBLAS_OP_N ? 1 : 0);
  const cublasComputeType_t arithmetic = allow_tf32_ && left.matrix.dtype() == DType::f32
                                             ? CUBLAS_COMPUTE_32F_FAST_TF32
                                             : CUBLAS_COMPUTE_32F;
  const auto enqueue = [=, handle = handle_.get(), bytes = workspace_bytes_](const Queue& queue) {
    const float alpha = 1;
    const float beta = product.accumulate ? 1 : 0;
    check_cublas(cublasSetStream(handle, queue.stream),
                 "setting its stream");  // forgets the workspace
    check_cublas(cublasSetWorkspace(handle, queue.workspace, bytes), "setting its workspace");
    check_cublas(
        cublasGemmEx(handle, right.operation, left.operation, columns, rows, depth, &alpha,
                     right.matrix.data(), type_of(right.matrix), extent(right.matrix, 1),
                     left.matrix.data(), type_of(left.matrix), extent(left.matrix, 1), &beta,
                     product.data(), type_of(product), columns, arithmetic, CUBLAS_GEMM_DEFAULT),
        "multiplying");
  };
  return {enqueue, workspace_bytes_};
}

std::string Dense::library_version() {
  std::array<int, 3> version{};
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    check_cublas(cublasGetProperty(part, &version[part]), "telling its version");
  }
  return fmt::format("cuBLAS {}.{}.{}", version[0], version[1], version[2]);
}

}  // namespace lockstep::cuda
