/* The row of ONNX Runtime's CPU provider, as of version 1.24. Its optimiser's patterns are in
 * ort_optimiser.c. It has almost no bf16 kernel, so no limit is listed for bf16. */
#include "core/analysis/constant.h"
#include "core/analysis/match.h"
#include "core/backend/ort_optimiser.h"
#include "core/graph/query.h"

#include <string.h>

enum { FOLDED_STEPS = 4 }; /* how many nodes in a row its optimiser is expected to fold away */

#include "core/backend/ort_cpu_gaps.inc"

/* ---- Kernels that fail in f16 */

static bool reduces(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return strcmp(mt_node_string(node, "reduction", "none"), "none") != 0;
}

static bool gives_scores(const mt_graph *graph, const mt_node *node)
{
    return mt_node_output(graph, node, 3) != NULL;
}

static bool gives_integers(const mt_graph *graph, const mt_node *node)
{
    return mt_dtype_is_integer(mt_value_dtype(mt_node_output(graph, node, 0)));
}

static bool has_integer_mask(const mt_graph *graph, const mt_node *node)
{
    return mt_dtype_is_integer(mt_value_dtype(mt_node_input(graph, node, 3)));
}

static bool has_two_bits(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_int(node, "bits", 4) == 2;
}

/* The axis that becomes `axis` in a run of Transposes, which it merges. Negative if a `perm` is unsound. */
static int64_t source_axis(const mt_graph *graph, const mt_node *node, int64_t rank, int64_t axis)
{
    for (int steps = 0; steps < FOLDED_STEPS && mt_node_is(node, "Transpose") && axis >= 0; steps++) {
        const mt_attr *perm = mt_node_attr(node, "perm");
        if (perm && (perm->kind != MT_ATTR_INTS || perm->ref || perm->count != rank))
            return -1;
        axis = perm ? perm->ints[axis] : rank - 1 - axis;
        axis = axis < rank ? axis : -1;
        node = mt_value_producer(graph,
                                 mt_skip_back(graph, mt_node_input(graph, node, 0), MT_COPIES | MT_CASTS));
    }
    return axis;
}

/* Whether the first axis goes to one of the last two places, and the others keep their order. */
static bool moves_batch_inwards(const mt_graph *graph, const mt_node *transpose)
{
    const mt_attr *perm = mt_node_attr(transpose, "perm");
    int64_t rank = perm && perm->kind == MT_ATTR_INTS ? perm->count : 0;
    for (int64_t axis = 0; axis < rank - 2; axis++)
        if (source_axis(graph, transpose, rank, axis) != axis + 1)
            return false;
    return rank > 2;
}

static int32_t declared_rank(const mt_value *value)
{
    return value && (value->declared || value->tensor) ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
}

/* A scaling by a constant becomes an attribute of the product. */
static bool is_folded_away(const mt_graph *graph, const mt_node *node, size_t slot)
{
    double factor;
    if (mt_node_is(node, "Mul") || mt_node_is(node, "Div"))
        return mt_constant_number(graph, mt_node_input(graph, node, slot == 0), MT_COPIES, &factor);
    return slot == 0 && mt_node_has(node, MT_COPIES | MT_CASTS);
}

/* Its own inference knows fewer ranks than ours, so only those that the file declares count. */
static bool reaches_uneven_product(const mt_graph *graph, const mt_value *value, int steps)
{
    if (mt_ort_inlines(graph, value) && value->output_count)
        return true;
    for (size_t i = 0; value && i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, value->uses[i].node);
        if (reader->callee)
            return true;
        int32_t rank = declared_rank(mt_node_input(graph, reader, 0));
        if (mt_node_is(reader, "MatMul") &&
            (rank == MT_RANK_UNKNOWN || rank != declared_rank(mt_node_input(graph, reader, 1))))
            return true;
        if (steps && is_folded_away(graph, reader, value->uses[i].slot) &&
            reaches_uneven_product(graph, mt_node_output(graph, reader, 0), steps - 1))
            return true;
    }
    return false;
}

static bool turns_batch_for_product(const mt_graph *graph, const mt_node *node)
{
    return moves_batch_inwards(graph, node) &&
           !mt_constant_of(graph, mt_node_input(graph, node, 0), 0).tensor &&
           reaches_uneven_product(graph, mt_node_output(graph, node, 0), FOLDED_STEPS);
}

static const mt_kernel_limit limits[] = {
    /* No kernel, and casting around the f32 one does not help. */
    {MT_AS_RUN, MT_F16, "", "Attention", NULL, has_integer_mask},
    {MT_AS_RUN, MT_F16, "", "BlackmanWindow"},
    {MT_AS_RUN, MT_F16, "", "EyeLike"},
    {MT_AS_RUN, MT_F16, "", "HammingWindow"},
    {MT_AS_RUN, MT_F16, "", "HannWindow"},
    {MT_AS_RUN, MT_F16, "", "MelWeightMatrix"},
    {MT_AS_RUN, MT_F16, "", "OneHot", "indices"},
    {MT_AS_RUN, MT_F16, "", "OneHot", "depth"},
    {MT_AS_RUN, MT_F16, "", "RandomNormal"},
    {MT_AS_RUN, MT_F16, "", "RandomNormalLike", "output"},
    {MT_AS_RUN, MT_F16, "", "RandomUniform"},
    {MT_AS_RUN, MT_F16, "", "RandomUniformLike", "output"},
    /* These load, and then fail when they run. */
    {MT_AS_RUN, MT_F16, "", "Attention", NULL, gives_scores},
    {MT_AS_RUN, MT_F16, "", "ScatterElements", NULL, reduces},
    {MT_AS_RUN, MT_F16, "", "ScatterND", NULL, reduces},
    {MT_AS_RUN, MT_F16, "com.microsoft", "MatMulNBits", NULL, has_two_bits},
    /* It truncates where it should round, and fuses this into a QLinearConcat that it then refuses. */
    {MT_AS_RUN, MT_F16, "", "QuantizeLinear", NULL, gives_integers},
    /* It begins to fuse this with the MatMul, gives up half-way if their ranks may differ, and crashes. */
    {MT_AS_RUN, MT_F16, "", "Transpose", NULL, turns_batch_for_product},
    {0},
};

/* ---- Float8, which its optimiser takes for integers */

/* It then fails on a permutation that is left out, and without a zero point it silently quantises again as
 * u8.
 */
static bool moves_past_dequantize(const mt_node *reader)
{
    return mt_node_is_any(reader, "Transpose Reshape Squeeze Unsqueeze Slice Gather MaxPool Identity Cast");
}

static bool fuses_as_integers(const mt_graph *graph, const mt_node *dequantize)
{
    const mt_value *output = mt_node_output(graph, dequantize, 0);
    for (size_t i = 0; i < output->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, output->uses[i].node);
        const mt_value *other = mt_skip_back(graph, mt_node_input(graph, reader, 1), MT_COPIES | MT_PERMUTES);
        if (output->uses[i].slot == 0 && mt_node_is_any(reader, "MatMul Gemm Conv ConvTranspose") &&
            mt_node_has(mt_value_producer(graph, other), MT_DEQUANTISES))
            return true;
    }
    return false;
}

static bool drops_activation(const mt_graph *graph, const mt_node *quantize)
{
    return mt_node_is_any(mt_input_producer(graph, quantize, 0), "Relu Clip");
}

const mt_backend mt_backend_ort_cpu = {
    .name = "cpu",
    .title = "ONNX Runtime's CPU build",
    .version = "ONNX Runtime 1.24",
    .computes_in = MT_DTYPE_BIT(MT_F64) | MT_DTYPE_BIT(MT_F32) | MT_DTYPE_BIT(MT_F16),
    .widens_f16 = true,
    .no_defaults = MT_DTYPE_BIT(MT_F16),
    .arithmetic_evidence = MT_AS_RUN,
    .arithmetic = "sums in f32",
    .newest_ir = NEWEST_IR,
    .opsets = opsets,
    .gaps = gaps,
    .gap_count = MT_COUNT(gaps),
    .gap_evidence = MT_AS_READ,
    .limits = limits,
    .attr_limits = mt_ort_attr_limits,
    .quirks = mt_ort_quirks,
    .float8 =
        {MT_AS_RUN, moves_past_dequantize, fuses_as_integers, drops_activation,
         "ONNX Runtime 1.24 mistakes float8 activations for integers as it optimises: load the model with "
         "the session option session.disable_quant_qdq=1, or use 1.32"},
};
