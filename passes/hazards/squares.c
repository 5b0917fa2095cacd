/* A variance or a norm that is spelt out squares its input first. In f16 that overflows from 256 on, which
 * activations do reach, and the division that follows turns the inf into a finite, wrong result. */
#include "passes/hazards/search.h"

#include <math.h>

static const double unreachable_activation = 1e15;
static const double least_comforting_peak = 0.25;
static const mt_bounds_effort effort = {.reach = 256, .elements = 1 << 22}; /* hazards follow every edit */
enum { USUAL_TERMS = 1024 };

/* How many squares make one result of the node. Some back ends add up a mean's before they divide. */
static double terms_of(const mt_graph *graph, const mt_node *sum)
{
    if (mt_node_has(sum, MT_ADDS))
        return sum->input_count;
    double terms = mt_terms_of(graph, sum);
    return isnan(terms) ? USUAL_TERMS : terms;
}

/* The peak of a table of embeddings says nothing of its small rows. */
static bool is_looked_up(const mt_flow *flow, const mt_value *value)
{
    mt_sources sources = mt_sources_of(flow, value);
    for (size_t i = 0; i < sources.count; i++)
        if (sources.items[i]->tensor && sources.items[i]->tensor->count > 1)
            return true;
    return false;
}

/* What may happen to the square, or NULL. A bound far below 1 is no comfort. */
static const char *risk_of(mt_hazard_search *search, const mt_value *value, const mt_node *sum,
                           mt_dtype narrow)
{
    if (!search->bounds)
        search->bounds = mt_bounds_new(search->scratch, search->flow, effort);
    const mt_dtype_info *type = mt_dtype_row(narrow);
    double peak = mt_bound_of(search->bounds, value);
    if (!mt_bound_fits(peak * peak * terms_of(search->graph, sum), narrow))
        return mt_arena_printf(search->scratch, "overflows %s from %.0f on", type->name,
                               ceil(sqrt(type->max)));
    if (value->tensor || (peak >= least_comforting_peak && !is_looked_up(search->flow, value)))
        return NULL;
    return mt_arena_printf(search->scratch, "fits %s, but vanishes there below %.2g", type->name,
                           sqrt(type->min_positive / 2));
}

static mt_route_step past_no_difference(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    (void)flow, (void)slot;
    return mt_node_is(reader, "Sub") ? MT_STEP_STOP : MT_STEP_USUAL;
}

/* Both factors of a square that mt_squared_operand finds have like producers, or one that hands data on. */
static bool may_square(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_is(node, "Mul"))
        return mt_node_is(node, "ReduceSumSquare") || mt_node_is(node, "Pow");
    const mt_node *first = mt_input_producer(graph, node, 0), *second = mt_input_producer(graph, node, 1);
    return node->input_count == 2 &&
           (node->inputs[0] == node->inputs[1] || (first && mt_node_is(second, first->op)) ||
            mt_node_has(first, MT_KEEPS_ALL | MT_CASTS) || mt_node_has(second, MT_KEEPS_ALL | MT_CASTS));
}

/* The narrow type that a square meets on its way into the sum. In a model that is mixed already, that may be
 * the work of a Cast after a wide square. */
static mt_dtype narrow_type_along(const mt_hazard_search *search, const mt_node *square,
                                  const mt_route *route)
{
    mt_dtype narrow = mt_judged_dtype(search, mt_node_output(search->graph, square, 0));
    for (size_t i = 0; i < route->count && !narrow && !search->target; i++)
        narrow = mt_judged_dtype(search, mt_node_output(search->graph, route->nodes[i], 0));
    return narrow;
}

static void check_square(mt_hazard_search *search, const mt_node *node)
{
    const mt_graph *graph = search->graph;
    bool sums = mt_node_has(node, MT_SUMS);
    const mt_value *input = sums ? mt_node_input(graph, node, 0) : mt_squared_operand(search->flow, node);
    if (!input)
        return;
    mt_route route = mt_route_from(search->flow, sums ? NULL : mt_node_output(graph, node, 0),
                                   &(mt_pattern){.goal = MT_TOTALS | MT_ADDS, .guide = past_no_difference});
    mt_dtype narrow = sums || route.count ? narrow_type_along(search, node, &route) : MT_UNKNOWN;
    if (!narrow || sqrt(mt_dtype_row(narrow)->max) > unreachable_activation)
        return;
    const char *risk = risk_of(search, input, sums ? node : route.nodes[0], narrow);
    if (!risk)
        return;

    mt_hazard *hazard = mt_hazard_add(
        search, MT_HAZARD_SQUARE, node, narrow, "the square of '%s' %s%s%s%s", input->name, risk,
        sums ? "" : ", and ", sums ? "" : mt_hazard_label(search, route.nodes[0]), sums ? "" : " adds it up");
    mt_hazard_spread_from(search, hazard, node);
    mt_hazard_keep_route(search, hazard, &route);
}

const mt_hazard_finder mt_find_squares = {MT_MULTIPLIES | MT_POWERS | MT_SQUARES, may_square, check_square};
