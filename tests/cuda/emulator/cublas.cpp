#include <cublas_v2.h>

#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/numbers.h"
#include "tests/cuda/emulator/report.h"
#include "tests/cuda/emulator/streams.h"

using namespace lockstep;
using namespace lockstep::emulator;

struct cublasContext {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

namespace {

// Column-major, as it lies in memory.
Numbers matrix(const void* address, cudaDataType type, int rows, int columns, int leading) {
  if (leading != rows) violation("cuBLAS is given {} rows that lie {} apart", rows, leading);
  const DType dtype =
      type == CUDA_R_32F ? DType::f32 : (type == CUDA_R_16F ? DType::f16 : DType::bf16);
  return {dtype, address, Index{rows} * columns};
}

// Turns `count` vectors of `depth` elements, which lie element by element, into whole vectors.
std::vector<float> transposed(const std::vector<float>& values, Index count, Index depth) {
  std::vector<float> vectors(values.size());
  for (Index d = 0; d < depth; ++d) {
    for (Index i = 0; i < count; ++i) vectors[i * depth + d] = values[d * count + i];
  }
  return vectors;
}

std::vector<float> products(const std::vector<float>& rows, const std::vector<float>& columns,
                            Index depth) {
  std::vector<float> result;
  for (Index column = 0; column < std::ssize(columns); column += depth) {
    for (Index row = 0; row < std::ssize(rows); row += depth) {
      float sum = 0;
      for (Index d = 0; d < depth; ++d) sum += rows[row + d] * columns[column + d];
      result.push_back(sum);
    }
  }
  return result;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  synchronise_device();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t mode) {
  return mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION ? CUBLAS_STATUS_SUCCESS
                                                                  : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  *handle = {.stream = streamId};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace,
                                  size_t workspaceSizeInBytes) {
  if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = workspaceSizeInBytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t /*algo*/) {
  const bool tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
  const bool types_agree = Atype == Btype && (Ctype == Atype || Ctype == CUDA_R_32F);
  if (!types_agree || (tf32 ? Atype != CUDA_R_32F : computeType != CUBLAS_COMPUTE_32F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (!handle->workspace) violation("cuBLAS has no workspace, and would allocate one");
  const bool plain_a = transa == CUBLAS_OP_N, plain_b = transb == CUBLAS_OP_N;
  const Numbers a = matrix(A, Atype, plain_a ? m : k, plain_a ? k : m, lda);
  const Numbers b = matrix(B, Btype, plain_b ? k : n, plain_b ? n : k, ldb);
  const Numbers c = matrix(C, Ctype, m, n, ldc);
  const auto run = [=, context = *handle, scale = *static_cast<const float*>(alpha),
                    keep = *static_cast<const float*>(beta)] {
    use_workspace(context.workspace, context.workspace_bytes);
    c.blend(products(plain_a ? transposed(a.read(tf32), m, k) : a.read(tf32),
                     plain_b ? b.read(tf32) : transposed(b.read(tf32), n, k), k),
            scale, keep);
  };
  submit_launch(handle->stream, {"a product of cuBLAS", run});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  *value = type == MAJOR_VERSION ? CUBLAS_VER_MAJOR : 0;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }
