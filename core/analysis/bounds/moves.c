/* Operators that move data. A grid follows its channels where the shapes show how, and is merged elsewhere.
 */
#include "core/analysis/bounds/transfer.h"

#include "core/analysis/match.h"

#include <string.h>

int64_t mt_axis_from_last(const mt_type *type, int64_t axis)
{
    int32_t rank = mt_type_rank(type);
    return axis < 0 ? -(axis + 1) : axis < rank ? rank - 1 - axis : -1;
}

static bool keeps_last_size(const mt_step *step, size_t slot)
{
    const mt_type *from = mt_operand_type(step, slot), *to = step->result->type;
    if (mt_type_rank(from) < 1 || mt_type_rank(to) < 1)
        return false;
    mt_dim last = from->dims[from->rank - 1];
    return (last.size >= 0 || last.name) && mt_dim_equal(last, to->dims[to->rank - 1]);
}

/* For a result each of whose rows is a row of the first operand. */
static mt_fact with_same_rows(const mt_step *step, mt_fact fact)
{
    mt_fact source = mt_input_fact(step, 0);
    fact.ball = source.ball;
    fact.weighs = source.weighs;
    return fact;
}

static mt_fact copy(mt_step *step)
{
    return mt_node_trains(step->graph, step->node) ? mt_fact_of(MT_ANY_SPAN) : mt_input_fact(step, 0);
}

static mt_fact reshape(mt_step *step)
{
    mt_fact fact =
        mt_fact_reshape(step->arena, mt_input_fact(step, 0), mt_operand_type(step, 0), step->result->type);
    return keeps_last_size(step, 0) && fact.count == mt_input_fact(step, 0).count ? with_same_rows(step, fact)
                                                                                  : fact;
}

static mt_fact expand(mt_step *step)
{
    mt_fact fact = mt_input_fact(step, 0);
    fact.weighs &= keeps_last_size(step, 0);
    return fact;
}

static mt_fact transpose(mt_step *step)
{
    const mt_attr *perm = mt_node_attr(step->node, "perm");
    int64_t rank = perm ? (int64_t)perm->count : mt_type_rank(mt_operand_type(step, 0));
    uint32_t to[MT_FACT_AXES];
    memset(to, 0xff, sizeof to);
    for (int64_t place = 0; place < rank && (!perm || perm->kind == MT_ATTR_INTS); place++) {
        int64_t source = perm ? perm->ints[place] : rank - 1 - place;
        if (source >= 0 && source < rank && rank - 1 - source < MT_FACT_AXES)
            to[rank - 1 - source] = (uint32_t)(rank - 1 - place);
    }
    mt_fact fact = mt_fact_permute(step->arena, mt_input_fact(step, 0), to);
    return to[0] == 0 ? with_same_rows(step, fact) : fact;
}

/* An axis that keeps its size is untouched, unless a step reverses it. */
static mt_fact pick(mt_step *step)
{
    mt_fact fact = mt_input_fact(step, 0);
    const mt_value *steps = mt_node_input(step->graph, step->node, 4);
    const mt_tensor *stored = mt_constant_of(step->graph, steps, MT_KEEPS_ORDER).tensor;
    if (steps && !(stored && mt_fact_of_tensor(step->arena, stored).all.low > 0))
        return mt_fact_whole(fact);
    uint32_t cut = 0;
    for (unsigned axis = 0; axis < MT_FACT_AXES; axis++)
        cut |= (uint32_t)(mt_size_from_last(step->result->type, axis) != fact.dims[axis]) << axis;
    fact = mt_fact_merge(step->arena, fact, cut);
    return mt_size_from_last(step->result->type, 0) == mt_size_from_last(mt_operand_type(step, 0), 0)
               ? with_same_rows(step, fact)
               : fact;
}

static mt_fact look_up(mt_step *step)
{
    int64_t axis = mt_axis_from_last(mt_operand_type(step, 0), mt_node_int(step->node, "axis", 0));
    if (axis < 1)
        return mt_fact_whole(mt_input_fact(step, 0));
    return with_same_rows(
        step, mt_fact_merge(step->arena, mt_input_fact(step, 0), axis < MT_FACT_AXES ? ~0U << axis : 0));
}

static mt_fact join(mt_step *step)
{
    int64_t axis = mt_node_attr(step->node, "axis")
                       ? mt_axis_from_last(step->result->type, mt_node_int(step->node, "axis", 0))
                       : -1;
    uint32_t joined = axis < 0 ? ~0U : axis < MT_FACT_AXES ? 1U << axis : 0;
    mt_fact fact = mt_fact_merge(step->arena, mt_input_fact(step, 0), joined);
    for (size_t slot = 1; slot < step->node->input_count; slot++)
        fact = mt_fact_zip(step->arena, fact, mt_span_hull,
                           mt_fact_merge(step->arena, mt_input_fact(step, slot), joined));
    return fact;
}

/* Attention puts zeros in the place of some of its weights. */
static mt_fact choose(mt_step *step)
{
    mt_fact a = mt_input_fact(step, 1), b = mt_input_fact(step, 2),
            fact = mt_fact_zip(step->arena, a, mt_span_hull, b);
    fact.weighs = (a.weighs && mt_span_peak(mt_fact_span(b)) == 0 && keeps_last_size(step, 1)) ||
                  (b.weighs && mt_span_peak(mt_fact_span(a)) == 0 && keeps_last_size(step, 2));
    return fact;
}

static mt_fact fill(mt_step *step)
{
    const mt_attr *value = mt_node_attr(step->node, "value");
    if (value && (value->kind != MT_ATTR_TENSOR || !value->tensor))
        return mt_fact_of(MT_ANY_SPAN);
    return value ? mt_fact_whole(mt_fact_of_tensor(step->arena, value->tensor)) : mt_fact_of(mt_point(0));
}

static mt_fact move(mt_step *step)
{
    mt_span span = {INFINITY, -INFINITY};
    if (mt_node_has(step->node, MT_PADS))
        span = mt_fact_span(mt_fact_of(mt_point(mt_node_float(step->node, "value", 0))));
    for (size_t slot = 0; slot < step->node->input_count; slot++)
        if (step->node->inputs[slot] && mt_node_role(step->node, slot) == MT_DATA)
            span = mt_span_hull(span, mt_fact_span(mt_input_fact(step, slot)));
    return mt_fact_of(span.low <= span.high ? span : mt_point(0));
}

/* Cubic interpolation overshoots. */
static mt_fact interpolate(mt_step *step)
{
    mt_span span = mt_fact_span(mt_input_fact(step, 0));
    if (strstr(mt_node_string(step->node, "mode", ""), "cubic"))
        return mt_fact_of(MT_ANY_SPAN);
    if (strcmp(mt_node_string(step->node, "coordinate_transformation_mode", ""), "tf_crop_and_resize") == 0)
        span = mt_span_hull(span, mt_point(mt_node_float(step->node, "extrapolation_value", 0)));
    return mt_fact_of(mt_node_is(step->node, "GridSample") ? mt_span_with_zero(span) : span);
}

const mt_transfer mt_move_transfers[] = {
    {MT_COPIES, NULL, copy},
    {MT_RESHAPES, NULL, reshape},
    {MT_PERMUTES, "Transpose", transpose},
    {MT_REPEATS, "Expand", expand},
    {MT_PICKS, "Slice Split", pick, .every_result = true},
    {MT_LOOKS_UP, "Gather", look_up},
    {MT_JOINS, "Concat", join},
    {MT_CHOOSES, "Where", choose},
    {MT_FILLS, NULL, fill},
    {MT_MOVES, NULL, move},
    {MT_INTERPOLATES, "Resize Upsample GridSample", interpolate},
    {0},
};
