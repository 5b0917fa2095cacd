/* A probability is clamped to 1 - eps so that 1 - p can be divided by, or have its logarithm taken. The gap
 * below 1 is 0.0005 in f16 and 0.004 in bf16, so the bound becomes 1, and the guard is gone. */
#include "passes/hazards/search.h"

#include <math.h>

typedef struct {
    double number;
    const mt_node *difference; /* the Sub that works it out, or NULL */
} bound;

/* The first number that may reach the value, as it is stored. */
static bool stored_number(const mt_flow *flow, const mt_value *value, double *out)
{
    mt_sources sources = mt_sources_of(flow, value);
    for (size_t i = 0; i < sources.count; i++)
        if (mt_constant_number(flow->graph, sources.items[i], MT_ANY_WAY | MT_OR_DEFAULT, out))
            return true;
    return false;
}

static bound bound_in(const mt_flow *flow, const mt_value *value)
{
    const mt_graph *graph = flow->graph;
    double first, second;
    if (stored_number(flow, value, &first))
        return (bound){first};
    const mt_node *sub = mt_value_producer(graph, mt_skip_back(graph, value, MT_KEEPS_ALL | MT_CASTS));
    if (mt_node_is(sub, "Sub") && stored_number(flow, mt_node_input(graph, sub, 0), &first) &&
        stored_number(flow, mt_node_input(graph, sub, 1), &second))
        return (bound){first - second, sub};
    return (bound){0};
}

static bool becomes_one(double number, mt_dtype narrow)
{
    return fabs(number) < 1 && fabs(mt_round(narrow, number, MT_OVERFLOW)) == 1;
}

/* The number is 0 if no bound of the node becomes 1 or -1. */
static bound lost_bound(const mt_flow *flow, const mt_node *clamp, mt_dtype narrow)
{
    bound found = {mt_node_float(clamp, "max", 0)};
    if (!becomes_one(found.number, narrow))
        found.number = mt_node_float(clamp, "min", 0);
    for (size_t slot = 0; slot < clamp->input_count && !becomes_one(found.number, narrow); slot++)
        found = bound_in(flow, mt_node_input(flow->graph, clamp, slot));
    return becomes_one(found.number, narrow) ? found : (bound){0};
}

/* bound_in finds nothing behind an operand that any other kind of node makes. */
static bool may_have_stored_bound(const mt_graph *graph, const mt_node *clamp)
{
    bool may = clamp->attr_count > 0;
    for (size_t slot = 0; slot < clamp->input_count && !may; slot++) {
        const mt_node *producer = mt_input_producer(graph, clamp, slot);
        may = !producer || producer->callee || mt_node_input(graph, clamp, slot)->tensor ||
              mt_node_has(producer, MT_MOVES | MT_ANY_WAY | MT_CONTROLS) || mt_node_is(producer, "Sub");
    }
    return may;
}

static mt_route_step to_pole_at_one(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    double other;
    if (mt_node_is(reader, "Atanh") || mt_node_is(reader, "Log1p"))
        return MT_STEP_ARRIVED;
    bool takes_from_one = mt_node_has(reader, MT_ADDS) && reader->input_count == 2 &&
                          stored_number(flow, mt_node_input(flow->graph, reader, slot == 0), &other) &&
                          fabs(other) == 1;
    return takes_from_one && mt_guarded_by(flow, reader) ? MT_STEP_ARRIVED : MT_STEP_USUAL;
}

static void check_bound(mt_hazard_search *search, const mt_node *clamp)
{
    static const mt_pattern pole = {.through = MT_SIGNS | MT_CLAMPS, .guide = to_pole_at_one};
    static const mt_pattern squash = {MT_BACKWARD, MT_BOUNDED, MT_CLAMPS};
    mt_dtype narrow = mt_judged_half(search, clamp);
    bound lost = narrow ? lost_bound(search->flow, clamp, narrow) : (bound){0};
    const mt_value *result = mt_node_output(search->graph, clamp, 0);
    mt_route onward = mt_route_from(search->flow, lost.number != 0 ? result : NULL, &pole);
    if (!onward.count)
        return;

    const mt_node *end = onward.nodes[0];
    const mt_node *harmed = mt_node_has(end, MT_ADDS) ? mt_guarded_by(search->flow, end) : end;
    mt_hazard *hazard = mt_hazard_add(search, MT_HAZARD_BOUND, clamp, narrow,
                                      "the bound %.9g of %s becomes %s1 in %s, so %s may give inf",
                                      lost.number, mt_hazard_label(search, clamp), lost.number < 0 ? "-" : "",
                                      mt_dtype_name(narrow), mt_hazard_label(search, harmed));
    /* What makes the probability must tell those near 1 apart too. */
    mt_route before = mt_route_from(search->flow, result, &squash);
    mt_hazard_keep_route(search, hazard, &before);
    if (lost.difference)
        mt_hazard_keep(search, hazard, lost.difference);
    mt_hazard_keep(search, hazard, clamp);
    mt_hazard_keep_route(search, hazard, &onward);
    if (harmed != end)
        mt_hazard_spread_from(search, hazard, end);
}

const mt_hazard_finder mt_find_bounds = {MT_CLAMPS, may_have_stored_bound, check_bound};
