/* The row of ONNX Runtime's CUDA provider, read from its source and not run. It asks cuBLAS and cuDNN for
 * sums in f32 unless ORT_CUDA_GEMM_OPTIONS says otherwise, and its own reductions and Softmax sum in f32. */
#include "core/backend/backend.h"

const mt_backend mt_backend_cuda = {
    .name = "cuda",
    .title = "ONNX Runtime's CUDA provider",
    .version = "ONNX Runtime 1.24",
    .computes_in = MT_DTYPE_BIT(MT_F64) | MT_DTYPE_BIT(MT_F32) | MT_DTYPE_BIT(MT_F16) | MT_DTYPE_BIT(MT_BF16),
    .arithmetic_evidence = MT_AS_READ,
    .arithmetic = "sums in f32",
};
