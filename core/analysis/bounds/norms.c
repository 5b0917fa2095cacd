/* Normalisations, fused or spelt out. Whatever goes in, N elements come out with a length of sqrt(N) at most.
 */
#include "core/analysis/bounds/transfer.h"

#include "core/analysis/match.h"
#include "core/ops/domains.h"

enum { MOST_STEPS = 8 };

/* `row` is the size of the last axis if the vector is just that, and else NaN. */
static mt_fact normalised(double length, double row)
{
    mt_fact fact = mt_fact_of((mt_span){-length, length});
    fact.ball = row > 1 && row <= UINT32_MAX && isfinite(length) ? (uint32_t)row : 0;
    return fact;
}

/* ---- Fused */

static mt_fact with_gain(mt_step *step, mt_fact fact, mt_fact gain, mt_fact bias)
{
    if (!(mt_node_float(step->node, "epsilon", 0) >= 0))
        return mt_fact_of(MT_ANY_SPAN);
    return mt_fact_compute(step->arena, mt_fact_compute(step->arena, fact, mt_span_multiply, gain),
                           mt_span_add, bias);
}

/* Where the input's shape is not known, a gain for each element of a row still shows its size. */
static mt_fact over_rows(mt_step *step, size_t gain_slot, mt_fact bias)
{
    double terms = mt_normalised_terms(step->graph, step->node);
    double gains = mt_size_from_last(mt_operand_type(step, gain_slot), 0);
    bool is_last = mt_axis_from_last(mt_operand_type(step, 0), mt_node_int(step->node, "axis", -1)) == 0;
    mt_fact gain = mt_input_fact(step, gain_slot);
    if (!is_last)
        return with_gain(step, normalised(sqrt(terms), NAN), mt_fact_whole(gain), mt_fact_whole(bias));
    terms = isnan(terms) && gains > 1 ? gains : terms;
    return with_gain(step, normalised(sqrt(terms), terms), gain, bias);
}

static mt_fact layer_norm(mt_step *step)
{
    return over_rows(step, 1, mt_operand_or(step, 2, 0));
}

static bool is_skip_norm(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_is_in(node, MT_MICROSOFT, "SkipLayerNormalization") ||
           mt_node_is_in(node, MT_MICROSOFT, "SkipSimplifiedLayerNormalization");
}

/* Its last result is the sum that it normalises. */
static mt_fact skip_norm(mt_step *step)
{
    bool has_shift = mt_node_is_in(step->node, MT_MICROSOFT, "SkipLayerNormalization");
    if (step->result->slot == 0)
        return over_rows(step, 2, has_shift ? mt_operand_or(step, 3, 0) : mt_fact_of(mt_point(0)));
    if (step->result->slot != 3)
        return mt_fact_of(MT_ANY_SPAN);
    mt_fact sum = mt_fact_zip(step->arena, mt_input_fact(step, 0), mt_span_add, mt_input_fact(step, 1));
    return mt_fact_zip(step->arena, sum, mt_span_add, mt_operand_or(step, has_shift ? 4 : 3, 0));
}

static mt_fact by_channel(mt_step *step, size_t slot)
{
    bool is_vector = mt_type_rank(mt_operand_type(step, slot)) == 1;
    return mt_fact_along(step->arena, mt_input_fact(step, slot),
                         is_vector ? mt_axis_from_last(mt_operand_type(step, 0), 1) : -1);
}

static mt_fact instance_norm(mt_step *step)
{
    mt_fact fact = normalised(sqrt(mt_normalised_terms(step->graph, step->node)), NAN);
    return with_gain(step, fact, by_channel(step, 1), by_channel(step, 2));
}

/* Its gains are by group in one opset, and by channel in the next. */
static mt_fact group_norm(mt_step *step)
{
    mt_fact fact = normalised(sqrt(mt_normalised_terms(step->graph, step->node)), NAN);
    return with_gain(step, fact, mt_fact_whole(mt_input_fact(step, 1)),
                     mt_fact_whole(mt_input_fact(step, 2)));
}

static mt_fact batch_norm(mt_step *step)
{
    mt_arena *arena = step->arena;
    if (step->node->output_count > 1 || mt_node_int(step->node, "training_mode", 0))
        return mt_fact_of(MT_ANY_SPAN);
    mt_fact epsilon = mt_fact_of(mt_point(mt_node_float(step->node, "epsilon", 1e-5F)));
    mt_fact spread = mt_fact_zip(arena, mt_fact_zip(arena, by_channel(step, 4), mt_span_add, epsilon),
                                 mt_span_power, mt_fact_of(mt_point(0.5)));
    mt_fact centred = mt_fact_zip(arena, mt_input_fact(step, 0), mt_span_subtract, by_channel(step, 3));
    return with_gain(step, mt_fact_zip(arena, centred, mt_span_divide, spread), by_channel(step, 1),
                     by_channel(step, 2));
}

/* ---- Spelt out: x / sqrt(mean(x * x) + epsilon), and its like */

/* Past what changes no number. */
static const mt_value *source_of(const mt_graph *graph, const mt_value *value)
{
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        value = mt_skip_back(graph, value, MT_COPIES);
        const mt_node *node = mt_value_producer(graph, value);
        const mt_value *before = mt_node_casts(node) ? mt_node_input(graph, node, 0) : NULL;
        if (!mt_compute_type_of(before) || !mt_compute_type_of(value) ||
            !mt_dtype_holds_all(mt_value_dtype(value), mt_value_dtype(before)))
            break;
        value = before;
    }
    return value;
}

static const mt_node *maker_of(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    const mt_node *node = mt_value_producer(graph, source_of(graph, mt_node_input(graph, reader, slot)));
    return node && mt_node_has_references(node) ? NULL : node;
}

/* A tracing exporter writes x - mean once for each use. */
static bool is_operand(const mt_graph *graph, const mt_node *node, size_t slot, const mt_value *x)
{
    const mt_value *operand = source_of(graph, mt_node_input(graph, node, slot));
    const mt_node *a = mt_value_producer(graph, operand), *b = mt_value_producer(graph, x);
    return operand == x ||
           (mt_node_is(a, "Sub") && mt_node_is(b, "Sub") && a->input_count == 2 && b->input_count == 2 &&
            !a->attr_count && !b->attr_count && a->inputs[0] == b->inputs[0] && a->inputs[1] == b->inputs[1]);
}

static double number_in(const mt_graph *graph, const mt_node *node, size_t slot)
{
    double number;
    return mt_constant_number(graph, mt_node_input(graph, node, slot), MT_ANY_WAY, &number) ? number : NAN;
}

static bool raises_to(const mt_graph *graph, const mt_node *node, double exponent)
{
    return mt_node_is(node, "Pow") && number_in(graph, node, 1) == exponent;
}

/* Back past all that can only make it larger, or repeats it. */
static const mt_node *before_guards(const mt_graph *graph, const mt_node *node)
{
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        bool is_pair = mt_node_is_any(node, "Add Max") && node->input_count == 2;
        if (is_pair && number_in(graph, node, 0) >= 0)
            node = maker_of(graph, node, 1);
        else if ((is_pair && number_in(graph, node, 1) >= 0) || mt_node_is(node, "Expand") ||
                 (mt_node_is(node, "Clip") && !mt_node_input(graph, node, 2) && !mt_node_attr(node, "max")))
            node = maker_of(graph, node, 0);
        else
            break;
    }
    return node;
}

static bool over_axes_of(const mt_graph *graph, const mt_node *sum, const mt_value *x, mt_fact *out)
{
    uint32_t axes;
    double terms = mt_terms_of(graph, sum), length = mt_node_is(sum, "ReduceMean") ? sqrt(terms) : 1;
    if (!mt_node_int(sum, "keepdims", 1) || !mt_reduced_axes(graph, sum, &axes) || isnan(length) ||
        mt_dtype_is_integer(mt_value_dtype(x)))
        return false;
    *out = normalised(length, axes == 1 ? terms : NAN);
    return true;
}

/* Whether the root is taken of no less than the sum or the mean of the squares of x. */
static bool roots_squares(const mt_graph *graph, const mt_node *root, const mt_value *x, mt_fact *out)
{
    const mt_node *sum = before_guards(graph, maker_of(graph, root, 0));
    if (mt_node_is(sum, "ReduceSumSquare"))
        return is_operand(graph, sum, 0, x) && over_axes_of(graph, sum, x, out);
    const mt_node *square = mt_node_is_any(sum, "ReduceMean ReduceSum") ? maker_of(graph, sum, 0) : NULL;
    bool squares = mt_node_is(square, "Mul") ? is_operand(graph, square, 1, x) : raises_to(graph, square, 2);
    return squares && is_operand(graph, square, 0, x) && over_axes_of(graph, sum, x, out);
}

static bool is_length(const mt_graph *graph, const mt_node *node, const mt_value *x, mt_fact *out)
{
    node = before_guards(graph, node);
    if (mt_node_is(node, "ReduceL2"))
        return is_operand(graph, node, 0, x) && over_axes_of(graph, node, x, out);
    return (mt_node_is(node, "Sqrt") || raises_to(graph, node, 0.5)) && roots_squares(graph, node, x, out);
}

static bool is_inverse_length(const mt_graph *graph, const mt_node *node, const mt_value *x, mt_fact *out)
{
    if (mt_node_is(node, "Reciprocal"))
        return is_length(graph, maker_of(graph, node, 0), x, out);
    if (mt_node_is(node, "Div"))
        return number_in(graph, node, 0) == 1 && is_length(graph, maker_of(graph, node, 1), x, out);
    return raises_to(graph, node, -0.5) && roots_squares(graph, node, x, out);
}

static bool match_norm(const mt_graph *graph, const mt_node *node, mt_fact *out)
{
    const mt_value *first = source_of(graph, mt_node_input(graph, node, 0)),
                   *second = source_of(graph, mt_node_input(graph, node, 1));
    if (!first || !second || node->attr_count)
        return false;
    if (mt_node_is(node, "Div"))
        return is_length(graph, maker_of(graph, node, 1), first, out);
    return is_inverse_length(graph, maker_of(graph, node, 1), first, out) ||
           is_inverse_length(graph, maker_of(graph, node, 0), second, out);
}

static bool ends_norm(const mt_graph *graph, const mt_node *node)
{
    mt_fact fact;
    return match_norm(graph, node, &fact);
}

static mt_fact spelt_norm(mt_step *step)
{
    mt_fact fact = mt_fact_of(MT_ANY_SPAN);
    match_norm(step->graph, step->node, &fact);
    return fact;
}

const mt_transfer mt_norm_transfers[] = {
    {MT_NORMALISES, "LayerNormalization RMSNormalization SimplifiedLayerNormalization", layer_norm,
     .reads = MT_READS_ALL_BUT_FIRST},
    {MT_NORMALISES, "InstanceNormalization", instance_norm, .reads = MT_READS_ALL_BUT_FIRST},
    {MT_NORMALISES, "GroupNormalization", group_norm, .reads = MT_READS_ALL_BUT_FIRST},
    {MT_NORMALISES, "BatchNormalization", batch_norm},
    {MT_NORMALISES, NULL, skip_norm, is_skip_norm, .every_result = true},
    {MT_MULTIPLIES | MT_DIVIDES, "Mul Div", spelt_norm, ends_norm, MT_READS_NOTHING},
    {0},
};
