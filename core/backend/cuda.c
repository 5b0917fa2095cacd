/* The row of ONNX Runtime's CUDA provider, read from its source and not run. It asks cuBLAS and cuDNN for
 * sums in f32 unless ORT_CUDA_GEMM_OPTIONS says otherwise, and its own reductions and Softmax sum in f32. */
#include "core/backend/backend.h"

static unsigned one_block(size_t results, size_t terms)
{
    (void)results, (void)terms;
    return MT_MOST_SUM_LANES;
}

static const mt_narrow_sum narrow_sums[] = {
    {MT_AS_READ, "com.microsoft", "SkipLayerNormalization", one_block},
    {MT_AS_READ, "com.microsoft", "SkipSimplifiedLayerNormalization", one_block},
    {0},
};

const mt_backend mt_backend_cuda = {
    .name = "cuda",
    .title = "ONNX Runtime's CUDA provider",
    .version = "ONNX Runtime 1.24",
    .computes_in = MT_DTYPE_BIT(MT_F64) | MT_DTYPE_BIT(MT_F32) | MT_DTYPE_BIT(MT_F16) | MT_DTYPE_BIT(MT_BF16),
    .arithmetic_evidence = MT_AS_READ,
    .narrow_sums = narrow_sums,
    .arithmetic = "sums in f32, but for the fused skip normalisations",
};
