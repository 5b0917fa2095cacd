/* The row of ONNX Runtime's WebGPU provider, which browsers run, as of version 1.27. Its tables are probed.
 * The order of its sums was read in its shaders, and a test holds the predictions to the provider's bits. */
#include "core/backend/backend.h"
#include "core/graph/query.h"

#include <string.h>

/* ---- Sums. A workgroup shares a long one, its threads taking the terms in turn. */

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

#define FUSED(op)                                   \
    {                                               \
        MT_AS_READ, "com.microsoft", op, one_thread \
    }
#define UNPROBED_SUMS                                                                          \
    FUSED("FusedConv"), FUSED("MatMulNBits"), FUSED("Attention"), FUSED("MultiHeadAttention"), \
        FUSED("GroupQueryAttention")

/* ---- Kernels */

static bool is_cubic(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return strcmp(mt_node_string(node, "mode", ""), "cubic") == 0;
}

#include "core/backend/webgpu_probed.inc"

const mt_backend mt_backend_webgpu = {
    .name = "webgpu",
    .title = "ONNX Runtime's WebGPU provider",
    .version = "ONNX Runtime 1.27",
    .computes_in = MT_DTYPE_BIT(MT_F32) | MT_DTYPE_BIT(MT_F16),
    .arithmetic_evidence = MT_AS_RUN,
    .narrow_sums = narrow_sums,
    .flushes_subnormals = FLUSHES_SUBNORMALS,
    .arithmetic = "products, reductions, pools and Softmax summed in f16",
    .limits = limits,
    .fallbacks = fallbacks,
    .gap_evidence = MT_AS_RUN,
};
