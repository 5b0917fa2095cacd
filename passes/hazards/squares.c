/* A variance or a norm that is spelt out squares its input first. In f16 that overflows from 256 on, which
 * activations do reach, and the division that follows turns the inf into a finite, wrong result. */
#include "passes/hazards/search.h"

#include "core/graph/tensor_stats.h"

#include <math.h>

static const double unreachable_activation = 1e15;
static const double least_comforting_peak = 0.25;
enum { MOST_NODES = 24, USUAL_TERMS = 1024 };

static double peak_of(const mt_flow *flow, const mt_value *value, int *budget);

static double peak_of_input(const mt_flow *flow, const mt_node *node, size_t slot, int *budget)
{
    return peak_of(flow, mt_node_input(flow->graph, node, slot), budget);
}

static double peak_of_clip(const mt_flow *flow, const mt_node *clip, int *budget)
{
    double low =
        clip->input_count > 1 ? peak_of_input(flow, clip, 1, budget) : mt_node_float(clip, "min", INFINITY);
    double high =
        clip->input_count > 2 ? peak_of_input(flow, clip, 2, budget) : mt_node_float(clip, "max", INFINITY);
    return fmax(fabs(low), fabs(high));
}

/* Of a constant, or of what a node computes. The peak of a table of embeddings says nothing of its small
 * rows, so only single numbers count. */
static double peak_of_source(const mt_flow *flow, const mt_value *value, int *budget)
{
    double number;
    if (mt_constant_number(flow->graph, value, MT_FILLS, &number))
        return isnan(number) ? INFINITY : fabs(number);
    const mt_node *node = mt_value_producer(flow->graph, value);
    const mt_meaning *meaning = mt_meaning_of(node);
    if (meaning->traits & MT_BOUNDED)
        return fmax(-meaning->low, meaning->high);
    if (mt_node_is(node, "Clip"))
        return peak_of_clip(flow, node, budget);
    if (mt_node_is(node, "Div") &&
        mt_constant_number(flow->graph, mt_node_input(flow->graph, node, 1), MT_ANY_WAY, &number) &&
        number != 0)
        return peak_of_input(flow, node, 0, budget) / fabs(number);
    bool adds = (meaning->traits & MT_ADDS) && !node->attr_count, multiplies = mt_node_is(node, "Mul");
    if (!adds && !multiplies && !(meaning->traits & (MT_SIGNS | MT_CLAMPS)))
        return INFINITY;

    double peak = multiplies;
    for (size_t slot = 0; slot < node->input_count && isfinite(peak); slot++) {
        double operand = peak_of_input(flow, node, slot, budget);
        peak = isinf(operand) ? operand
               : adds         ? peak + operand
               : multiplies   ? peak * operand
                              : fmax(peak, operand);
    }
    return peak;
}

/* A magnitude that the value cannot exceed, as far as the few nodes before it show; else inf. */
static double peak_of(const mt_flow *flow, const mt_value *value, int *budget)
{
    if (!value || --*budget < 0)
        return INFINITY;
    mt_sources sources = mt_sources_of(flow, value);
    double peak = sources.may_have_more ? INFINITY : 0;
    for (size_t i = 0; i < sources.count && isfinite(peak); i++)
        peak = fmax(peak, peak_of_source(flow, sources.items[i], budget));
    return peak;
}

/* How many squares make one result of the node. A mean gives no more than the largest. */
static double terms_of(const mt_graph *graph, const mt_node *sum)
{
    if (mt_node_has(sum, MT_ADDS))
        return sum->input_count;
    if (mt_node_has(sum, MT_POOLS) || mt_node_is(sum, "ReduceMean"))
        return 1;
    double terms = mt_value_elements(mt_node_input(graph, sum, 0));
    double results = mt_node_has(sum, MT_REDUCES) ? mt_value_elements(mt_node_output(graph, sum, 0)) : 1;
    return isnan(terms) ? USUAL_TERMS : terms / fmax(1, results);
}

/* A bound far below 1 is no comfort: the squares would vanish instead. */
static bool is_bounded(const mt_flow *flow, const mt_value *value, const mt_node *sum, mt_dtype narrow)
{
    int budget = MOST_NODES;
    mt_range range = mt_tensor_has_stats(value->tensor) ? mt_tensor_range(value->tensor) : (mt_range){0};
    double peak = range.count ? mt_range_peak(&range) : peak_of(flow, value, &budget);
    return isfinite(peak) && (value->tensor || peak >= least_comforting_peak) &&
           !mt_overflows(narrow, peak * peak * terms_of(flow->graph, sum));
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
    double limit = sqrt(mt_dtype_row(narrow)->max);
    if (!narrow || limit > unreachable_activation ||
        is_bounded(search->flow, input, sums ? node : route.nodes[0], narrow))
        return;

    mt_hazard *hazard = mt_hazard_add(
        search, MT_HAZARD_SQUARE, node, narrow, "the square of '%s' overflows %s from %.0f on%s%s%s",
        input->name, mt_dtype_name(narrow), ceil(limit), sums ? "" : ", and ",
        sums ? "" : mt_hazard_label(search, route.nodes[0]), sums ? "" : " adds it up");
    mt_hazard_spread_from(search, hazard, node);
    mt_hazard_keep_route(search, hazard, &route);
}

const mt_hazard_finder mt_find_squares = {MT_MULTIPLIES | MT_POWERS | MT_SQUARES, may_square, check_square};
