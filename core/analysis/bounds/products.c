/* Products. One with a weight is multiplied out, channel by channel; any other is bounded term by term. */
#include "core/analysis/bounds/transfer.h"

#include "core/analysis/match.h"
#include "core/ops/domains.h"

#include <string.h>

/* The second operand's data, past a Cast, a dequantiser and the transposing of a matrix; or NULL. */
static const mt_tensor *weight_of(const mt_step *step, bool *is_flipped)
{
    const mt_graph *graph = step->graph;
    const mt_value *value = mt_skip_back(graph, mt_node_input(graph, step->node, 1), MT_COPIES);
    const mt_node *node = mt_value_producer(graph, value);
    const mt_attr *perm = mt_node_is(node, "Transpose") ? mt_node_attr(node, "perm") : NULL;
    *is_flipped =
        mt_node_is(node, "Transpose") && mt_type_rank(value->type) == 2 &&
        (!perm || (perm->kind == MT_ATTR_INTS && !perm->ref && perm->count == 2 && perm->ints[0] == 1));
    if (*is_flipped)
        value = mt_skip_back(graph, mt_node_input(graph, node, 0), MT_COPIES);
    node = mt_value_producer(graph, value);
    if (mt_node_has(node, MT_DEQUANTISES))
        return mt_decoded_operand(step, node, 0);
    if (!mt_node_casts(node) || !mt_compute_type_of(value))
        return mt_constant_of(graph, value, 0).tensor;
    const mt_tensor *stored = mt_constant_of(graph, mt_node_input(graph, node, 0), MT_COPIES).tensor;
    return stored ? mt_tensor_derive(step->arena, stored, mt_value_dtype(value), NULL) : NULL;
}

static double peak_of(mt_fact fact)
{
    return mt_span_peak(mt_fact_span(fact));
}

/* For a sum of that many terms, of which nothing else is known. */
static mt_fact by_count(mt_step *step, mt_fact a, mt_fact b, double terms)
{
    mt_span term = mt_span_with_zero(mt_span_multiply(mt_fact_span(a), mt_fact_span(b)));
    mt_fact sum = mt_fact_sum(step->arena, mt_fact_of(term), 0, terms);
    step->sums = peak_of(sum);
    return sum;
}

static mt_span both(mt_span a, mt_span b)
{
    return (mt_span){fmax(a.low, b.low), fmin(a.high, b.high)};
}

/* Counting terms is far coarser, but it knows when none of them is negative. */
static mt_fact with_weight(mt_step *step, mt_matrix matrix, mt_fact vector, size_t taps, mt_fact weight)
{
    size_t terms = matrix.sums_rows ? matrix.rows : matrix.columns, count = terms * matrix.groups;
    mt_fact counted = by_count(step, vector, weight, (double)terms), found;
    matrix.peak = peak_of(weight);
    if (!isfinite(peak_of(vector)) || !count || (vector.cells && vector.count * taps != count) ||
        !mt_bounds_spend(step->bounds, matrix.tensor->count))
        return counted;
    mt_span *spans = MT_NEW_ARRAY(step->arena, mt_span, count);
    for (size_t i = 0; i < count; i++)
        spans[i] = mt_fact_at(&vector, i / taps);
    return mt_multiply_out(step, &matrix, spans, vector.ball == count, &found)
               ? mt_fact_zip(step->arena, found, both, counted)
               : counted;
}

static mt_fact with_matrix(mt_step *step, mt_fact a, const mt_tensor *tensor, bool is_flipped, mt_fact weight)
{
    mt_matrix matrix = {tensor, (size_t)tensor->dims[0], (size_t)tensor->dims[1], !is_flipped, 1};
    return with_weight(step, matrix, a.ball ? a : mt_fact_merge(step->arena, a, ~1U), 1, weight);
}

static mt_fact with_bias(mt_step *step, mt_fact sum, mt_fact bias)
{
    step->sums += peak_of(bias);
    return mt_fact_zip(step->arena, sum, mt_span_add, bias);
}

static double known_size(double one, double other)
{
    return isnan(one) ? other : one;
}

static mt_fact matrix_product(mt_step *step)
{
    mt_arena *arena = step->arena;
    mt_fact a = mt_input_fact(step, 0), b = mt_input_fact(step, 1), zero = mt_fact_of(mt_point(0));
    const mt_type *left = mt_operand_type(step, 0), *right = mt_operand_type(step, 1);
    bool is_flipped, has_matrices = mt_type_rank(left) >= 2 && mt_type_rank(right) >= 2;
    const mt_tensor *weight = weight_of(step, &is_flipped);
    if (a.weighs) {
        step->sums = peak_of(b);
        return mt_fact_zip(arena, mt_fact_merge(arena, b, has_matrices ? 2 : ~0U), mt_span_hull, zero);
    }
    if (weight && weight->rank == 2)
        return with_matrix(step, a, weight, is_flipped, b);
    double terms = known_size(mt_size_from_last(left, 0), mt_size_from_last(right, 1));
    if (!has_matrices)
        return by_count(step, a, b, terms);
    /* The terms of any row with any column, along the last axis. */
    mt_fact column = mt_fact_permute(arena, b, (const uint32_t[]){MT_FACT_AXES, 0, 2, 3, 4});
    mt_fact term = mt_fact_zip(arena, mt_fact_merge(arena, a, 2), mt_span_multiply, column);
    step->sums = peak_of(mt_fact_sum(arena, mt_fact_zip(arena, term, mt_span_hull, zero), 0, terms));
    return mt_fact_sum(arena, term, 0, terms);
}

static mt_fact gemm(mt_step *step)
{
    bool flips_a = mt_node_int(step->node, "transA", 0), flips_b = mt_node_int(step->node, "transB", 0),
         is_flipped;
    mt_fact a = flips_a ? mt_fact_whole(mt_input_fact(step, 0)) : mt_input_fact(step, 0),
            b = mt_input_fact(step, 1);
    mt_fact alpha = mt_fact_of(mt_point(mt_node_float(step->node, "alpha", 1)));
    mt_fact beta = mt_fact_of(mt_point(mt_node_float(step->node, "beta", 1)));
    const mt_tensor *weight = weight_of(step, &is_flipped);
    mt_fact sum = weight && weight->rank == 2
                      ? with_matrix(step, a, weight, is_flipped != flips_b, b)
                      : by_count(step, a, b,
                                 known_size(mt_size_from_last(mt_operand_type(step, 0), flips_a),
                                            mt_size_from_last(mt_operand_type(step, 1), !flips_b)));
    step->sums *= fmax(1, peak_of(alpha));
    return with_bias(step, mt_fact_zip(step->arena, sum, mt_span_multiply, alpha),
                     mt_fact_zip(step->arena, mt_operand_or(step, 2, 0), mt_span_multiply, beta));
}

static bool is_n_bits(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_is_in(node, MT_MICROSOFT, "MatMulNBits");
}

/* Its weight has a row for each result. */
static mt_fact n_bits_product(mt_step *step)
{
    enum { BIAS = 5 };
    const mt_tensor *weight = mt_decoded_operand(step, step->node, 1);
    if (!weight || weight->rank != 2 || !isfinite(peak_of(mt_input_fact(step, 0))) ||
        !mt_bounds_spend(step->bounds, weight->count))
        return mt_fact_of(MT_ANY_SPAN);
    mt_fact sum =
        with_matrix(step, mt_input_fact(step, 0), weight, true, mt_fact_of_tensor(step->arena, weight));
    return with_bias(step, sum, mt_operand_or(step, BIAS, 0));
}

/* ---- Convolutions */

static bool may_pad(const mt_node *node)
{
    const mt_attr *pads = mt_node_attr(node, "pads");
    for (size_t i = 0; pads && pads->kind == MT_ATTR_INTS && i < pads->count; i++)
        if (pads->ints[i])
            return true;
    return strstr(mt_node_string(node, "auto_pad", ""), "SAME") != NULL;
}

static mt_fact convolution(mt_step *step)
{
    mt_arena *arena = step->arena;
    const mt_type *kernel = mt_operand_type(step, 1);
    int32_t channel_axis = mt_type_rank(kernel) - 2;
    int64_t groups = mt_node_int(step->node, "group", 1);
    if (channel_axis < 1 || groups < 1)
        return mt_fact_of(MT_ANY_SPAN);
    double taps = 1;
    for (int32_t axis = 0; axis < channel_axis; axis++)
        taps *= mt_size_from_last(kernel, axis);
    bool is_flipped, is_plain = mt_node_is(step->node, "Conv");
    const mt_tensor *weight = is_plain ? weight_of(step, &is_flipped) : NULL;
    mt_fact x = mt_input_fact(step, 0), w = mt_input_fact(step, 1), sum;
    if (weight && weight->count && weight->rank == (uint32_t)channel_axis + 2 &&
        weight->dims[0] % groups == 0 && taps >= 1) {
        uint32_t to[MT_FACT_AXES];
        for (int32_t axis = 0; axis < MT_FACT_AXES; axis++)
            to[axis] = axis == channel_axis ? 0 : MT_FACT_AXES;
        x = mt_fact_permute(arena, x, to);
        x = may_pad(step->node) ? mt_fact_zip(arena, x, mt_span_hull, mt_fact_of(mt_point(0))) : x;
        size_t rows = (size_t)weight->dims[0];
        sum = with_weight(step, (mt_matrix){weight, rows, weight->count / rows, false, (size_t)groups}, x,
                          (size_t)taps, w);
    } else {
        double channels = is_plain ? mt_size_from_last(kernel, channel_axis)
                                   : mt_size_from_last(kernel, channel_axis + 1) / (double)groups;
        sum = by_count(step, x, w, channels * taps);
    }
    return mt_fact_along(arena, with_bias(step, sum, mt_operand_or(step, 2, 0)), channel_axis);
}

const mt_transfer mt_product_transfers[] = {
    {MT_PRODUCT, "MatMul", matrix_product},
    {MT_PRODUCT, "Gemm", gemm},
    {MT_PRODUCT, "Conv ConvTranspose", convolution},
    {MT_PRODUCT, NULL, n_bits_product, is_n_bits},
    {0},
};
