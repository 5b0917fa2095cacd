/* From each value's error to who is to blame. A node adds what its output's error exceeds its inputs' by; the
 * rounding of a weight is thus laid to the nodes that read it. */
#include "passes/measure/blame/rank.h"

#include "core/analysis/flow.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_measured *const *values;
    const mt_flow *flow;
    mt_id_list nodes, listed;
    bool *is_listed;
    bool *is_given; /* by value: an unmeasured form of a weight, such as its Cast */
    double *level;  /* by value: its error, or for one that has none the worst that flowed into it */
    double *reach;
} ranker;

/* Recurses as deep as subgraphs nest. */
static void order_nodes(mt_arena *arena, const mt_graph *graph, mt_scope_id scope, mt_id_list *out)
{
    mt_id_list sorted = mt_sort_scope(arena, graph, scope).nodes;
    for (size_t i = 0; i < sorted.count; i++) {
        const mt_node *node = mt_graph_node(graph, sorted.items[i]);
        for (size_t b = 0; b < node->body_count; b++)
            order_nodes(arena, graph, node->bodies[b], out);
        if (!mt_node_is(node, "Constant"))
            MT_PUSH(arena, *out, node->id);
    }
}

mt_id_list mt_nodes_as_run(mt_arena *arena, const mt_graph *graph, mt_scope_id root)
{
    mt_id_list nodes = {0};
    order_nodes(arena, graph, root, &nodes);
    return nodes;
}

static void list_value(ranker *r, const mt_value *value)
{
    if (!value || !r->values[value->id] || r->is_listed[value->id] ||
        (value->is_input && value->scope != MT_MAIN))
        return;
    r->is_listed[value->id] = true;
    MT_PUSH(r->arena, r->listed, value->id);
}

static double worst_source(const ranker *r, mt_value_id value)
{
    double worst = 0;
    mt_id_list sources = mt_flow_edges(r->flow, value, MT_BACKWARD);
    for (size_t i = 0; i < sources.count; i++)
        worst = fmax(worst, r->level[sources.items[i]]);
    return worst;
}

static void follow_forward(ranker *r, const mt_node *node)
{
    double inherited = 0, from_weights = 0;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(r->graph, node, slot);
        list_value(r, input);
        if (!input || mt_node_ignores_elements(node, slot))
            continue;
        bool is_given =
            input->tensor || r->is_given[input->id] || (input->is_input && input->scope == MT_MAIN);
        double *worst = is_given ? &from_weights : &inherited;
        *worst = fmax(*worst, r->level[input->id]);
    }
    for (size_t slot = 0; slot < node->output_count; slot++) {
        mt_value_id id = node->outputs[slot];
        mt_measured *measured = r->values[id];
        list_value(r, mt_graph_value(r->graph, id));
        if (!measured || isnan(measured->error)) {
            r->level[id] = id ? fmax(fmax(inherited, from_weights), worst_source(r, id)) : 0;
            r->is_given[id] = inherited == 0 && !node->body_count;
        } else if (!mt_flow_is_conduit(r->flow, node->id)) {
            /* In a loop, an overflow comes back as its own input. */
            bool overflowed = measured->loss.overflow && isinf(measured->error) && node->scope != MT_MAIN;
            measured->added_error = overflowed                    ? INFINITY
                                    : measured->error > inherited ? measured->error - inherited
                                                                  : 0;
        }
    }
}

static void raise_sources(ranker *r, mt_value_id value)
{
    mt_id_list sources = mt_flow_edges(r->flow, value, MT_BACKWARD);
    for (size_t i = 0; i < sources.count; i++) {
        mt_value_id source = sources.items[i];
        r->reach[source] = fmax(r->reach[source], fmin(r->reach[value], r->level[value]));
    }
}

static void follow_back(ranker *r, const mt_node *node)
{
    double reach = 0;
    for (size_t slot = 0; slot < node->output_count; slot++) {
        mt_value_id output = node->outputs[slot];
        raise_sources(r, output);
        reach = fmax(reach, fmin(r->reach[output], r->level[output]));
    }
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (!mt_node_ignores_elements(node, slot))
            r->reach[node->inputs[slot]] = fmax(r->reach[node->inputs[slot]], reach);
    for (size_t b = 0; b < node->body_count; b++) { /* what a loop carries to its next turn */
        const mt_scope *body = mt_graph_scope(r->graph, node->bodies[b]);
        for (size_t i = 0; i < body->input_count; i++) {
            r->reach[body->inputs[i].value] = reach;
            raise_sources(r, body->inputs[i].value);
        }
    }
}

mt_id_list mt_rank_values(mt_arena *arena, const mt_graph *graph, mt_measured *const *values, bool stopped)
{
    uint32_t limit = mt_graph_value_limit(graph);
    ranker r = {
        .arena = arena,
        .graph = graph,
        .values = values,
        .flow = mt_flow_of(arena, graph),
        .is_listed = MT_NEW_ARRAY(arena, bool, limit),
        .is_given = MT_NEW_ARRAY(arena, bool, limit),
        .level = MT_NEW_ARRAY(arena, double, limit),
        .reach = MT_NEW_ARRAY(arena, double, limit),
    };
    for (uint32_t id = 0; id < limit; id++) {
        r.level[id] = values[id] && !isnan(values[id]->error) ? values[id]->error : 0;
        r.reach[id] = stopped ? INFINITY : 0;
    }
    r.nodes = mt_nodes_as_run(arena, graph, MT_MAIN);
    for (size_t i = 0; i < r.nodes.count; i++)
        follow_forward(&r, mt_graph_node(graph, r.nodes.items[i]));

    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < main->output_count; i++) {
        mt_value_id output = main->outputs[i].value;
        list_value(&r, mt_graph_value(graph, output));
        if (!values[output] || !values[output]->passed_over)
            r.reach[output] = INFINITY;
    }
    for (size_t i = r.nodes.count; i-- > 0;)
        follow_back(&r, mt_graph_node(graph, r.nodes.items[i]));
    for (uint32_t id = 0; id < limit; id++)
        if (values[id])
            values[id]->reach = fmin(r.reach[id], r.level[id]);
    return r.listed;
}

const mt_value *mt_measured_output(const mt_measurement *measurement, const mt_node *node)
{
    mt_value_id worst = MT_NONE;
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_measured *measured = measurement->values[node->outputs[slot]];
        if (measured && (!worst || measured->added_error > measurement->values[worst]->added_error))
            worst = node->outputs[slot];
    }
    return mt_graph_value(measurement->graph, worst);
}

typedef struct {
    double added, reach;
    size_t position;
    mt_node_id node;
} culprit;

static int compare_culprits(const void *left, const void *right)
{
    const culprit *a = left, *b = right;
    if (a->added != b->added)
        return a->added > b->added ? -1 : 1;
    if (a->reach != b->reach)
        return a->reach > b->reach ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

mt_id_list mt_rank_nodes(mt_arena *arena, const mt_measurement *measurement)
{
    mt_scratch scratch;
    mt_arena *temporary = mt_scratch_open(&scratch);
    MT_LIST(culprit) culprits = {0};
    MT_EACH_NODE (node, measurement->graph) {
        const mt_value *output = node->callee ? NULL : mt_measured_output(measurement, node);
        const mt_measured *measured = output ? measurement->values[output->id] : NULL;
        if (measured && measured->added_error > 0)
            MT_PUSH(temporary, culprits,
                    (culprit){measured->added_error, measured->reach, culprits.count, node->id});
    }
    if (culprits.count)
        qsort(culprits.items, culprits.count, sizeof *culprits.items, compare_culprits);
    mt_id_list nodes = {0};
    for (size_t i = 0; i < culprits.count; i++)
        MT_PUSH(arena, nodes, culprits.items[i].node);
    mt_scratch_close(&scratch);
    return nodes;
}
