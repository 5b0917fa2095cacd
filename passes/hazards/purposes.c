/* What a constant is for, as its readers show. */
#include "passes/hazards/search.h"

static const double certain_fill = 1e9; /* from here on a constant is no factor, whatever its sign */
static const double absurd_fill = 1e30; /* and from here on it can only stand for infinity */

static const mt_node *reach(const mt_flow *flow, const mt_value *value,
                            mt_route_step (*guide)(const mt_flow *, const mt_node *, size_t))
{
    return mt_route_end(flow, value, &(mt_pattern){.guide = guide});
}

static mt_route_step to_half_cast(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    bool narrows = slot == 0 && mt_node_casts(reader) &&
                   mt_dtype_is_half(mt_value_dtype(mt_node_output(flow->graph, reader, 0)));
    return narrows ? MT_STEP_ARRIVED : MT_STEP_USUAL;
}

const mt_node *mt_reaches_half_cast(const mt_flow *flow, const mt_value *value)
{
    return reach(flow, value, to_half_cast);
}

/* ---- Masks */

static mt_route_step to_scores(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    (void)flow;
    mt_operand_role role = mt_node_role(reader, slot);
    return role == MT_MASK ? MT_STEP_ARRIVED : role == MT_DIVISOR ? MT_STEP_STOP : MT_STEP_USUAL;
}

bool mt_is_mask_fill(const mt_flow *flow, const mt_value *value, double fill)
{
    static const mt_pattern softmax = {
        .goal = MT_SOFTMAX,
        .through = MT_ADDS | MT_MULTIPLIES | MT_DIVIDES | MT_SIGNS | MT_CLAMPS,
        .guide = to_scores,
    };
    if (fill > 0 && fill < certain_fill)
        return false;
    return fill <= -absurd_fill || mt_route_end(flow, value, &softmax) ||
           mt_route_end(flow, value, &(mt_pattern){.goal = MT_CHOOSES});
}

/* After a choice the fill stands only where it hides something, and what multiplies it there is a scale. */
static mt_route_step before_any_choice(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    (void)flow, (void)slot;
    return mt_node_has(reader, MT_CHOOSES) ? MT_STEP_STOP : MT_STEP_USUAL;
}

const mt_node *mt_reaches_product(const mt_flow *flow, const mt_value *value)
{
    return mt_route_end(flow, value, &(mt_pattern){.goal = MT_MULTIPLIES, .guide = before_any_choice});
}

/* ---- Divisors and their guards */

static mt_route_step to_pole(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    return mt_has_pole_at_zero(flow->graph, reader, slot) ? MT_STEP_ARRIVED : MT_STEP_USUAL;
}

const mt_node *mt_reaches_pole(const mt_flow *flow, const mt_value *value)
{
    return reach(flow, value, to_pole);
}

/* A Max on the way is the next guard. */
static mt_route_step to_eventual_pole(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    return mt_node_role(reader, slot) == MT_LOWER ? MT_STEP_STOP : to_pole(flow, reader, slot);
}

const mt_node *mt_guarded_by(const mt_flow *flow, const mt_node *guard)
{
    static const mt_pattern pole = {.through = MT_POWERS | MT_MULTIPLIES | MT_CLAMPS,
                                    .guide = to_eventual_pole};
    return mt_route_end(flow, mt_node_output(flow->graph, guard, 0), &pole);
}

static bool adds(const mt_node *reader)
{
    return mt_node_has(reader, MT_ADDS) && !mt_node_is(reader, "Sub");
}

static mt_route_step to_guard(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    mt_operand_role role = mt_node_role(reader, slot);
    bool raises = (role == MT_TERM && adds(reader)) || role == MT_LOWER ||
                  (role == MT_DATA && mt_node_has(reader, MT_CHOOSES));
    return raises && mt_guarded_by(flow, reader) ? MT_STEP_ARRIVED : MT_STEP_USUAL;
}

const mt_node *mt_reaches_guard(const mt_flow *flow, const mt_value *value)
{
    return reach(flow, value, to_guard);
}

/* Max(x, 0) under a root is ordinary, and a bias or a fill may be zero. Adding a lone zero to a divisor, or
 * bounding one by zero, makes no sense unless that zero was once an epsilon. */
static mt_route_step to_emptied_guard(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    mt_operand_role role = mt_node_role(reader, slot);
    if (mt_node_has(reader, MT_CHOOSES) || (slot > 0 && mt_node_has(reader, MT_PADS)))
        return MT_STEP_STOP;
    bool guards = role == MT_LOWER ? mt_reaches_pole(flow, mt_node_output(flow->graph, reader, 0)) != NULL
                                   : role == MT_TERM && adds(reader) && mt_guarded_by(flow, reader);
    return guards ? MT_STEP_ARRIVED : MT_STEP_USUAL;
}

const mt_node *mt_reaches_emptied_guard(const mt_flow *flow, const mt_value *value)
{
    return reach(flow, value, to_emptied_guard);
}
