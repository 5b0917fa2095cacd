/* Reductions, pools, and what gives a weighted mean: softmax, attention and recurrent layers. */
#include "core/analysis/bounds/transfer.h"
#include "core/ops/domains.h"

enum { MOST_AXES = 32 };

/* ---- Axes and terms */

bool mt_reduced_axes(const mt_graph *graph, const mt_node *node, uint32_t *out)
{
    const mt_value *data = mt_node_input(graph, node, 0), *given = mt_node_input(graph, node, 1);
    const mt_tensor *tensor = mt_constant_of(graph, given, MT_KEEPS_ORDER).tensor;
    const mt_attr *attr = mt_node_attr(node, "axes");
    if (!data || (given && !tensor) || (attr && attr->kind != MT_ATTR_INTS))
        return false;
    uint64_t count = tensor ? tensor->count : attr ? attr->count : 0;
    int32_t rank = mt_type_rank(data->type);
    *out = 0;
    if (!count && mt_node_int(node, "noop_with_empty_axes", 0))
        return false; /* runtimes differ on what it then does */
    if (!count && rank >= 0 && rank < MOST_AXES)
        *out = (1U << rank) - 1;
    for (uint64_t i = 0; i < count; i++) {
        int64_t axis = mt_axis_from_last(data->type, tensor ? mt_tensor_int_at(tensor, i) : attr->ints[i]);
        if (axis < 0 || axis >= MOST_AXES)
            return false;
        *out |= 1U << axis;
    }
    return *out != 0;
}

static double size_of_axes(const mt_type *type, uint32_t axes)
{
    double size = 1;
    for (unsigned axis = 0; axis < MOST_AXES; axis++)
        size *= axes >> axis & 1 ? mt_size_from_last(type, axis) : 1;
    return size;
}

/* From one axis to the last. */
static double size_from(const mt_type *type, int64_t axis)
{
    axis = mt_axis_from_last(type, axis);
    return axis >= 0 && axis < MOST_AXES - 1 ? size_of_axes(type, (2U << axis) - 1) : NAN;
}

double mt_normalised_terms(const mt_graph *graph, const mt_node *node)
{
    const mt_value *data = mt_node_input(graph, node, 0);
    if (data && mt_node_is(node, "InstanceNormalization"))
        return size_from(data->type, 2);
    if (data && mt_node_is(node, "GroupNormalization"))
        return size_from(data->type, 1) / (double)mt_node_int(node, "num_groups", 1);
    return data ? size_from(data->type, mt_node_int(node, "axis", -1)) : NAN;
}

/* By name, since operators with the same traits spell their axes differently, or have terms that callers
 * cannot bound, as LpPool and ReduceLogSumExp do. */
double mt_terms_of(const mt_graph *graph, const mt_node *node)
{
    const mt_value *data = mt_node_input(graph, node, 0);
    const mt_attr *kernel = mt_node_attr(node, "kernel_shape");
    uint32_t axes;
    double terms = 1, axis;
    if (!data || mt_node_has_references(node))
        return NAN;
    if (mt_node_is_any(node, "ReduceSum ReduceMean ReduceSumSquare ReduceL1 ReduceL2 ReduceLogSum"))
        return mt_reduced_axes(graph, node, &axes) ? size_of_axes(data->type, axes) : NAN;
    if (mt_node_is(node, "GlobalAveragePool"))
        return size_from(data->type, 2);
    if (mt_node_is(node, "AveragePool") && kernel && kernel->kind == MT_ATTR_INTS) {
        for (size_t i = 0; i < kernel->count; i++)
            terms *= (double)kernel->ints[i];
        return terms;
    }
    if (mt_node_is(node, "CumSum") &&
        mt_constant_number(graph, mt_node_input(graph, node, 1), MT_KEEPS_ORDER, &axis) &&
        fabs(axis) < MOST_AXES)
        return mt_size_from_last(data->type, mt_axis_from_last(data->type, (int64_t)axis));
    if (mt_node_is_any(node, "Softmax LogSoftmax"))
        return mt_node_opset(graph, node) < 13
                   ? size_from(data->type, mt_node_int(node, "axis", 1))
                   : mt_size_from_last(data->type,
                                       mt_axis_from_last(data->type, mt_node_int(node, "axis", -1)));
    if (mt_node_is_any(node, "LayerNormalization RMSNormalization SimplifiedLayerNormalization "
                             "InstanceNormalization GroupNormalization"))
        return mt_normalised_terms(graph, node);
    return NAN;
}

/* ---- Reductions */

static mt_fact without_axes(mt_step *step, mt_fact fact, uint32_t axes)
{
    uint32_t to[MT_FACT_AXES], next = 0;
    for (unsigned axis = 0; axis < MT_FACT_AXES; axis++)
        to[axis] = axes >> axis & 1 ? MT_FACT_AXES : next++;
    return mt_node_int(step->node, "keepdims", 1) ? fact : mt_fact_permute(step->arena, fact, to);
}

/* Each result lies among the elements that it is made from. */
static mt_fact among(mt_step *step)
{
    uint32_t axes;
    if (!mt_reduced_axes(step->graph, step->node, &axes))
        return mt_fact_whole(mt_input_fact(step, 0));
    if (size_of_axes(mt_operand_type(step, 0), axes) == 0) /* the largest of none is -inf */
        return mt_fact_of(MT_ANY_SPAN);
    return without_axes(step, mt_fact_merge(step->arena, mt_input_fact(step, 0), axes), axes);
}

static mt_fact total_of(mt_step *step, mt_fact fact)
{
    uint32_t axes;
    if (!mt_reduced_axes(step->graph, step->node, &axes))
        return mt_fact_of(MT_ANY_SPAN);
    for (unsigned axis = 0; axis < MOST_AXES; axis++)
        if (axes >> axis & 1)
            fact = mt_fact_sum(step->arena, fact, axis, mt_size_from_last(mt_operand_type(step, 0), axis));
    return without_axes(step, fact, axes);
}

static mt_fact raised(mt_step *step, mt_fact fact, double exponent)
{
    return mt_fact_zip(step->arena, fact, mt_span_power, mt_fact_of(mt_point(exponent)));
}

static mt_fact sum(mt_step *step)
{
    return total_of(step, mt_input_fact(step, 0));
}

/* A sum of integers may wrap before it is divided. */
static mt_fact mean(mt_step *step)
{
    double terms = mt_terms_of(step->graph, step->node);
    if (mt_dtype_is_integer(mt_value_dtype(step->result)))
        return mt_fact_of(MT_ANY_SPAN);
    return isnan(terms) ? among(step)
                        : mt_fact_zip(step->arena, sum(step), mt_span_divide, mt_fact_of(mt_point(terms)));
}

static mt_fact sum_of_squares(mt_step *step)
{
    return total_of(step, raised(step, mt_input_fact(step, 0), 2));
}

static mt_fact length(mt_step *step)
{
    return raised(step, sum_of_squares(step), 0.5);
}

static mt_fact sum_of_magnitudes(mt_step *step)
{
    return total_of(step, mt_fact_of((mt_span){0, mt_span_peak(mt_fact_span(mt_input_fact(step, 0)))}));
}

static mt_fact running_sum(mt_step *step)
{
    mt_fact term = mt_fact_of(mt_span_with_zero(mt_fact_span(mt_input_fact(step, 0))));
    return mt_fact_sum(step->arena, term, 0, mt_terms_of(step->graph, step->node));
}

static mt_fact largest(mt_step *step)
{
    return mt_fact_whole(mt_input_fact(step, 0));
}

static mt_fact pool(mt_step *step)
{
    int32_t spatial = mt_type_rank(mt_operand_type(step, 0)) - 2;
    mt_fact fact = mt_fact_merge(step->arena, mt_input_fact(step, 0),
                                 spatial >= 0 && spatial < MT_FACT_AXES ? (1U << spatial) - 1 : ~0U);
    bool adds_zeros = mt_node_int(step->node, "count_include_pad", 0);
    return adds_zeros ? mt_fact_zip(step->arena, fact, mt_span_hull, mt_fact_of(mt_point(0))) : fact;
}

/* ---- Weighted means */

/* Before opset 13 it runs over all axes from its own on, and so always over the last. */
static mt_fact softmax(mt_step *step)
{
    mt_fact fact = mt_fact_of((mt_span){0, 1});
    fact.weighs = mt_node_opset(step->graph, step->node) < 13 ||
                  mt_axis_from_last(mt_operand_type(step, 0), mt_node_int(step->node, "axis", -1)) == 0;
    return fact;
}

static mt_fact log_softmax(mt_step *step)
{
    mt_span x = mt_fact_span(mt_input_fact(step, 0));
    return mt_fact_of((mt_span){x.low - x.high - log(mt_terms_of(step->graph, step->node)), 0});
}

/* Each takes its queries, keys and values in the first three slots. */
static const struct attention {
    const char *domain, *op;
    size_t past,
        unfollowed;    /* slots: of earlier values, which follow their keys; of a bias or a scale on them */
    const char *heads; /* the attribute; NULL if the node may change its queries and keys */
} attentions[] = {
    {"", "Attention", 5, SIZE_MAX, "q_num_heads"},
    {MT_MICROSOFT, "MultiHeadAttention", 7, 3, "num_heads"},
    {MT_MICROSOFT, "GroupQueryAttention", 4, 13},
};

static mt_span with_past(const mt_step *step, size_t slot, size_t past)
{
    return mt_span_with_zero(
        mt_span_hull(mt_fact_span(mt_input_fact(step, slot)), mt_fact_span(mt_operand_or(step, past, 0))));
}

static double bound_of_scores(const mt_step *step, const struct attention *row)
{
    for (size_t slot = 0; slot < step->node->input_count; slot++)
        if (step->node->inputs[slot] && mt_node_role(step->node, slot) == MT_MASK) {
            mt_dtype mask = mt_type_dtype(mt_operand_type(step, slot));
            if (mask != MT_BOOL && !mt_dtype_is_integer(mask))
                return INFINITY;
        }
    const mt_type *queries = mt_operand_type(step, 0);
    double heads =
        row->heads && mt_type_rank(queries) == 3 ? (double)mt_node_int(step->node, row->heads, 1) : 1;
    double terms = mt_size_from_last(queries, 0) / fmax(1, heads);
    mt_span term = mt_span_multiply(mt_fact_span(mt_input_fact(step, 0)), with_past(step, 1, row->past - 1));
    double scores = mt_span_peak(term) * terms * fmax(1, fabs(mt_node_float(step->node, "scale", 1)));
    return row->heads && !isnan(scores) ? scores : INFINITY;
}

static mt_fact attend(mt_step *step)
{
    for (const struct attention *row = attentions; row < attentions + MT_COUNT(attentions); row++) {
        if (!mt_node_is_in(step->node, row->domain, row->op) ||
            mt_node_input(step->graph, step->node, row->unfollowed))
            continue;
        mt_span values = with_past(step, 2, row->past);
        step->sums = fmax(bound_of_scores(step, row), mt_span_peak(values));
        return mt_fact_of(values);
    }
    return mt_fact_of(MT_ANY_SPAN);
}

/* A hidden state is a tanh, gated. A GRU mixes the first state in, and with no steps that is the last. */
static mt_fact recur(mt_step *step)
{
    enum { FIRST_STATE = 5, CELL = 2 };
    if (step->result->slot == CELL || mt_node_attr(step->node, "activations"))
        return mt_fact_of(MT_ANY_SPAN);
    bool forgets = step->result->slot == 0 && !mt_node_is(step->node, "GRU");
    return mt_fact_of(mt_span_hull(
        (mt_span){-1, 1}, forgets ? mt_point(0) : mt_fact_span(mt_operand_or(step, FIRST_STATE, 0))));
}

const mt_transfer mt_reduction_transfers[] = {
    {MT_REDUCES, "ReduceMean", mean},
    {MT_REDUCES, "ReduceSum", sum},
    {MT_REDUCES, "ReduceMax ReduceMin", among},
    {MT_REDUCES, "ReduceSumSquare", sum_of_squares},
    {MT_REDUCES, "ReduceL2", length},
    {MT_REDUCES, "ReduceL1", sum_of_magnitudes},
    {MT_RUNNING, "CumSum", running_sum},
    {MT_EXTREMES, "TopK", largest},
    {MT_POOLS, "MaxPool GlobalMaxPool AveragePool GlobalAveragePool", pool},
    {MT_SOFTMAX, "Softmax", softmax, .reads = MT_READS_NOTHING},
    {MT_SOFTMAX, "LogSoftmax", log_softmax},
    {MT_ATTENDS, NULL, attend},
    {MT_RECURRENT, "RNN GRU LSTM", recur, .reads = MT_READS_ALL_BUT_FIRST, .every_result = true},
    {0},
};
