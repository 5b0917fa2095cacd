/* A variance or a norm that is spelt out squares its input first. In f16 that overflows from 256 on, which
 * activations do reach, and the division that follows turns the inf into a finite, wrong result. */
#include "passes/hazards/search.h"

#include "core/graph/tensor_stats.h"

#include <math.h>

static const double unreachable_activation = 1e15;

/* The exponent may come through a Cast, as exporters write it. */
static bool is_two(const mt_graph *graph, const mt_value *value)
{
    for (int steps = 0; value && !value->tensor && steps < 4; steps++) {
        const mt_node *producer = mt_value_producer(graph, value);
        value = mt_node_is_any(producer, "Cast CastLike Identity") ? mt_node_input(graph, producer, 0) : NULL;
    }
    const mt_tensor *tensor = value ? value->tensor : NULL;
    return tensor && tensor->count == 1 && mt_tensor_readable(tensor) && mt_tensor_at(tensor, 0) == 2;
}

/* A tracing exporter writes (x - mean) * (x - mean) with a Sub for each factor. */
static bool are_same(const mt_graph *graph, const mt_value *a, const mt_value *b)
{
    const mt_node *x = mt_value_producer(graph, a), *y = mt_value_producer(graph, b);
    if (a == b || !mt_node_is_any(x, "Add Sub Mul Div") || !mt_node_is(y, x->op))
        return a && a == b;
    return x->input_count == 2 && y->input_count == 2 && x->inputs[0] == y->inputs[0] &&
           x->inputs[1] == y->inputs[1];
}

bool mt_may_square(const mt_graph *graph, const mt_node *node)
{
    if (mt_node_is(node, "Mul"))
        return are_same(graph, mt_node_input(graph, node, 0), mt_node_input(graph, node, 1));
    return mt_node_is(node, "ReduceSumSquare") || mt_node_is(node, "Pow");
}

static bool squares(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "Pow") ? is_two(graph, mt_node_input(graph, node, 1))
                                   : mt_may_square(graph, node);
}

static bool is_bounded(const mt_graph *graph, const mt_value *value, mt_dtype narrow)
{
    if (!value || !mt_tensor_has_stats(value->tensor))
        return mt_node_is_any(mt_value_producer(graph, value),
                              "Sin Cos Tanh Sigmoid HardSigmoid Softmax Erf");
    mt_range range = mt_tensor_range(value->tensor);
    double peak = mt_range_peak(&range);
    return !mt_overflows(narrow, peak * peak * (double)range.count);
}

static mt_route_step to_sum(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    (void)graph;
    bool reduces =
        slot == 0 && mt_node_is_any(reader, "ReduceSum ReduceMean CumSum AveragePool GlobalAveragePool");
    return reduces || mt_node_is_any(reader, "Add Sum Mean") ? MT_STEP_ARRIVED : MT_STEP_STOP;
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
    mt_route route = {0};
    if (!mt_node_is(node, "ReduceSumSquare")) {
        route = mt_route_from(graph, mt_node_output(graph, node, 0), to_sum);
        if (!route.count)
            return;
    }
    const mt_value *input = mt_node_input(graph, node, 0);
    mt_dtype narrow = narrow_type_along(search, node, &route);
    double limit = sqrt(mt_dtype_row(narrow)->max);
    if (!input || !narrow || limit > unreachable_activation || is_bounded(graph, input, narrow))
        return;

    mt_text reason = {.arena = search->arena};
    mt_text_printf(&reason, "the square of '%s' overflows %s from %.0f on", input->name,
                   mt_dtype_name(narrow), ceil(limit));
    if (route.count)
        mt_text_printf(&reason, ", and %s adds it up", mt_node_label(search->scratch, graph, route.nodes[0]));

    mt_hazard hazard = {
        .kind = MT_HAZARD_SQUARE, .culprit = node->id, .dtype = narrow, .reason = mt_text_string(&reason)};
    MT_PUSH(search->arena, hazard.nodes, node->id);
    for (size_t i = route.count; i-- > 0;)
        MT_PUSH(search->arena, hazard.nodes, route.nodes[i]->id);
    MT_PUSH(search->arena, search->found, hazard);
}

void mt_find_square_hazards(mt_hazard_search *search)
{
    for (size_t i = 0; i < search->suspects.nodes.count; i++) {
        const mt_node *node = mt_graph_node(search->graph, search->suspects.nodes.items[i]);
        if (squares(search->graph, node))
            check_square(search, node);
    }
}
