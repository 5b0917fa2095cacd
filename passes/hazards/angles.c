/* Angles in signal processing, such as a vocoder's, which a narrow float type would break. */
#include "passes/hazards/search.h"

static mt_route_step among_floats(const mt_flow *flow, const mt_node *node, size_t slot)
{
    const mt_value *operand = mt_node_input(flow->graph, node, slot);
    bool may_be_float = operand && (mt_compute_type_of(operand) || !mt_value_dtype(operand));
    return may_be_float ? MT_STEP_USUAL : MT_STEP_STOP;
}

/* An oscillator adds up its frequency. The sum grows with the signal's length, and only its remainder counts.
 */
static void check_phase(mt_hazard_search *search, const mt_node *wave)
{
    static const mt_pattern sum = {MT_BACKWARD, MT_RUNNING,
                                   MT_ADDS | MT_MULTIPLIES | MT_DIVIDES | MT_SIGNS | MT_INTERPOLATES,
                                   among_floats};
    mt_route route = mt_route_from(search->flow, mt_node_input(search->graph, wave, 0), &sum);
    mt_dtype narrow = MT_UNKNOWN;
    for (size_t i = 0; i < route.count && !narrow; i++)
        narrow = mt_judged_half(search, route.nodes[i]);
    if (!narrow)
        return;
    mt_hazard *hazard = mt_hazard_add(
        search, MT_HAZARD_PHASE, route.nodes[0], narrow,
        "%s adds up a phase, which %s holds only to the nearest radian from %.0f on",
        mt_hazard_label(search, route.nodes[0]), mt_dtype_name(narrow), mt_dtype_exact_integers(narrow) / 2);
    mt_hazard_keep_route(search, hazard, &route);
    mt_hazard_keep(search, hazard, wave);
}

const mt_hazard_finder mt_find_phases = {MT_PERIODIC, .check = check_phase};

static bool is_arc_tangent(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_is(node, "Atan");
}

/* Exporters write atan2(y, x) as Atan(y / x). In a quiet part of a spectrum both are next to nothing. */
static void check_quotient(mt_hazard_search *search, const mt_node *atan)
{
    static const mt_pattern quotient = {MT_BACKWARD, MT_DIVIDES, .guide = among_floats};
    const mt_graph *graph = search->graph;
    const mt_node *div = mt_route_end(search->flow, mt_node_input(graph, atan, 0), &quotient);
    if (!mt_node_is(div, "Div") || mt_judged_half(search, div) != MT_F16)
        return;
    const mt_value *parts[2];
    for (size_t i = 0; i < MT_COUNT(parts); i++) {
        parts[i] = mt_skip_back(graph, mt_node_input(graph, div, i), (MT_MOVES & ~MT_CHOOSES) | MT_CASTS);
        if (!parts[i] || parts[i]->tensor)
            return;
    }
    mt_hazard *hazard = mt_hazard_add(
        search, MT_HAZARD_QUOTIENT, div, MT_F16,
        "%s takes the angle of two parts that may both be below f16's %s: 0/0 is NaN",
        mt_hazard_label(search, atan), mt_number_text(mt_dtype_row(MT_F16)->min_positive).chars);
    for (size_t i = 0; i < MT_COUNT(parts); i++)
        if (parts[i]->producer && mt_compute_type_of(parts[i]))
            mt_hazard_spread_from(search, hazard, mt_value_producer(graph, parts[i]));
    mt_hazard_spread_from(search, hazard, div);
}

const mt_hazard_finder mt_find_quotients = {MT_CURVE, is_arc_tangent, check_quotient};
