/* The row of ONNX Runtime's WebGPU provider, which browsers run, as of version 1.27. */
#include "core/backend/backend.h"
#include "core/graph/query.h"

#include <string.h>

/* ---- Sums. A workgroup shares a long one, each thread taking every so-manieth term. */

static unsigned one_thread(size_t results, size_t terms)
{
    (void)results, (void)terms;
    return 1;
}

static unsigned reduction_lanes(size_t results, size_t terms)
{
    return terms < 32 && results > 1024 ? 0 : results == 1 ? 256 : 64;
}

static unsigned pool_lanes(size_t results, size_t terms)
{
    return results <= 128 && terms >= 128 ? 128 : 1;
}

/* Each thread holds a vector of up to four sums. */
static unsigned softmax_lanes(size_t results, size_t terms)
{
    return (results == 1 ? 256U : 64U) * (terms % 4 == 0 ? 4 : terms % 2 == 0 ? 2 : 1);
}

static const mt_narrow_sum narrow_sums[] = {
    {MT_AS_RUN, "", "MatMul Conv ConvTranspose Einsum CumSum", one_thread},
    {MT_AS_RUN, "", "Gemm", one_thread, .dot = 4},
    {MT_AS_RUN, "", "ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp",
     reduction_lanes},
    {MT_AS_RUN, "", "AveragePool GlobalAveragePool", pool_lanes},
    {MT_AS_RUN, "", "Softmax", softmax_lanes},
    {MT_AS_READ, "com.microsoft", "FusedConv", one_thread},
    {MT_AS_READ, "com.microsoft", "MatMulNBits", one_thread},
    {MT_AS_READ, "com.microsoft", "Attention", one_thread},
    {MT_AS_READ, "com.microsoft", "MultiHeadAttention", one_thread},
    {MT_AS_READ, "com.microsoft", "GroupQueryAttention", one_thread},
    {0},
};

/* ---- Kernels */

static bool is_cubic(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return strcmp(mt_node_string(node, "mode", ""), "cubic") == 0;
}

static const mt_kernel_limit limits[] = {
    {MT_AS_RUN, MT_F16, "", "Resize", NULL, is_cubic}, /* its shader does not compile */
    {0},
};

const mt_backend mt_backend_webgpu = {
    .name = "webgpu",
    .title = "ONNX Runtime's WebGPU provider",
    .version = "ONNX Runtime 1.27",
    .computes_in = MT_DTYPE_BIT(MT_F32) | MT_DTYPE_BIT(MT_F16),
    .arithmetic_evidence = MT_AS_RUN,
    .narrow_sums = narrow_sums,
    .arithmetic = "products, reductions, pools and Softmax summed in f16",
    .limits = limits,
};
