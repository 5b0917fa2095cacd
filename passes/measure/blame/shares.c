/* Roundings are taken to be independent, so that their squares add up:
 * a value's squared error is that of its own rounding, and a rest that its node's inputs answer for in
 * proportion to theirs. Followed back from the outputs, this needs no run but the one that was measured. */
#include "passes/measure/blame/shares.h"

#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/blame/rank.h"

#include <math.h>

typedef struct {
    mt_arena *arena;
    const mt_measurement *measurement;
    const mt_graph *graph;
    const mt_flow *flow;
    double *level; /* by value: its squared error, or for one that has none all that flowed into it */
    double
        *owed; /* by value: how much of the outputs' squared error comes to it from its producer's inputs */
    mt_shares shares;
} ledger;

static double squared(double x)
{
    return x * x;
}

static void set_level(const ledger *l, const mt_node *node)
{
    double inflow = 0;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (!mt_node_ignores_elements(node, slot))
            inflow = fmax(inflow, l->level[node->inputs[slot]]);
    for (size_t slot = 0; slot < node->output_count; slot++) {
        const mt_measured *measured = l->measurement->values[node->outputs[slot]];
        if (node->outputs[slot] && (!measured || isnan(measured->error)))
            l->level[node->outputs[slot]] = inflow;
    }
}

/* The terms of a sum count by their absolute errors, and all else by the relative ones. */
static double weight_of(const ledger *l, const mt_node *node, size_t slot)
{
    const mt_measured *input = l->measurement->values[node->inputs[slot]];
    if (mt_node_ignores_elements(node, slot))
        return 0;
    bool is_term =
        mt_node_role(node, slot) == MT_TERM || mt_node_has(node, MT_CLAMPS | MT_JOINS | MT_CHOOSES);
    const mt_measured *result = node->output_count ? l->measurement->values[node->outputs[0]] : NULL;
    bool has_sizes = input && result && result->reference_rms > 0;
    return l->level[node->inputs[slot]] *
           (is_term && has_sizes ? squared(input->reference_rms / result->reference_rms) : 1);
}

/* The value's own rounding answers for a part of `amount`, and its producer's inputs for the rest. */
static void charge(ledger *l, mt_value_id value, mt_node_id reader, double amount)
{
    const mt_measured *measured = l->measurement->values[value];
    double own = measured && l->level[value] > 0 ? squared(measured->rounding_error) / l->level[value] : 0;
    double part = amount * fmin(own, 1);
    bool has_inner = measured && part > 0 && measured->sum_error > 0 && isfinite(measured->rounding_error);
    double inner = has_inner ? part * squared(measured->sum_error / measured->rounding_error) : 0;
    if (inner > 0)
        MT_PUSH(l->arena, l->shares, (mt_share){value, MT_NONE, inner, true});
    if (part > inner)
        MT_PUSH(l->arena, l->shares, (mt_share){value, reader, part - inner});
    l->owed[value] += amount - part;
}

static void pass_back(ledger *l, const mt_node *node)
{
    double amount = 0, total = 0;
    for (size_t slot = 0; slot < node->output_count; slot++) {
        double owed = l->owed[node->outputs[slot]];
        mt_id_list sources = mt_flow_edges(l->flow, node->outputs[slot], MT_BACKWARD);
        for (size_t i = 0; i < sources.count; i++)
            charge(l, sources.items[i], MT_NONE, owed / (double)sources.count);
        amount += owed;
    }
    for (size_t slot = 0; slot < node->input_count; slot++)
        total += weight_of(l, node, slot);
    for (size_t slot = 0; slot < node->input_count && total > 0; slot++)
        charge(l, node->inputs[slot], node->id, amount * weight_of(l, node, slot) / total);
}

/* A function is walked once for all its calls, after them. */
static void walk(ledger *l, mt_scope_id root)
{
    mt_id_list nodes = mt_nodes_as_run(l->arena, l->graph, root);
    for (size_t i = 0; i < nodes.count; i++)
        set_level(l, mt_graph_node(l->graph, nodes.items[i]));
    for (size_t i = nodes.count; i-- > 0;)
        pass_back(l, mt_graph_node(l->graph, nodes.items[i]));
}

mt_shares mt_error_shares(mt_arena *arena, const mt_measurement *measurement, const mt_flow *flow,
                          double tolerance)
{
    uint32_t limit = mt_graph_value_limit(measurement->graph);
    ledger l = {
        .arena = arena,
        .measurement = measurement,
        .graph = measurement->graph,
        .flow = flow,
        .level = MT_NEW_ARRAY(arena, double, limit),
        .owed = MT_NEW_ARRAY(arena, double, limit),
    };
    for (uint32_t id = 0; id < limit; id++)
        if (measurement->values[id] && isfinite(measurement->values[id]->error))
            l.level[id] = squared(measurement->values[id]->error);
    for (size_t i = 0; i < measurement->outputs.count; i++) {
        mt_value_id output = measurement->outputs.items[i];
        if (measurement->output_results[i].judged && l.level[output] > squared(tolerance))
            charge(&l, output, MT_NONE, l.level[output]);
    }
    MT_EACH_SCOPE (scope, l.graph)
        if (scope->kind != MT_SCOPE_BODY)
            walk(&l, scope->id);

    double total = 0;
    for (size_t i = 0; i < l.shares.count; i++)
        total += l.shares.items[i].part;
    for (size_t i = 0; i < l.shares.count; i++)
        l.shares.items[i].part /= total;
    return l.shares;
}
