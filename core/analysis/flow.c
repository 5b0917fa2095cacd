#include "core/analysis/flow.h"

#include "core/base/progress.h"
#include "core/graph/query.h"

/* How a node's operands line up with a scope's: the first `carried` come back as outputs, the other inputs
 * only go in, and the other outputs only come out. Each `skip` counts leading operands that are not data. */
typedef struct {
    uint32_t skip_inputs, skip_inner_inputs, skip_inner_outputs, carried;
} layout;

static bool layout_of(const mt_graph *graph, const mt_node *node, layout *out)
{
    *out = (layout){0};
    if (node->callee || mt_node_is(node, "If") || mt_node_is(node, "SequenceMap")) {
        out->skip_inputs = mt_node_is(node, "If");
        return true;
    }
    if (mt_node_is(node, "Loop")) {
        *out = (layout){2, 2, 1, node->input_count > 2 ? node->input_count - 2 : 0};
        return true;
    }
    if (!mt_node_is(node, "Scan"))
        return false;
    out->skip_inputs = mt_node_opset(graph, node) < 9; /* sequence_lens */
    int64_t operands = (int64_t)node->input_count - out->skip_inputs;
    int64_t scanned = mt_node_int(node, "num_scan_inputs", -1);
    if (scanned < 0 || scanned > operands)
        return false;
    out->carried = (uint32_t)(operands - scanned);
    return true;
}

static uint32_t beyond(uint32_t count, uint32_t skipped)
{
    return count > skipped ? count - skipped : 0;
}

static uint32_t port(uint32_t index, uint32_t count)
{
    return index < count ? index : MT_NO_PORT;
}

bool mt_node_channels(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_channels *out)
{
    layout lay;
    if ((node->callee != MT_NONE) == (node->body_count > 0) || !layout_of(graph, node, &lay))
        return false;
    *out = (mt_channels){.scopes = node->callee ? &node->callee : node->bodies,
                         .scope_count = node->callee ? 1 : node->body_count};

    const mt_scope *first = mt_graph_scope(graph, out->scopes[0]);
    for (size_t i = 0; i < out->scope_count; i++) {
        const mt_scope *scope = mt_graph_scope(graph, out->scopes[i]);
        if (!scope || scope->input_count != first->input_count || scope->output_count != first->output_count)
            return false;
    }
    uint32_t inputs = beyond(first->input_count, lay.skip_inner_inputs);
    uint32_t outputs = beyond(first->output_count, lay.skip_inner_outputs);
    if (beyond(node->input_count, lay.skip_inputs) > inputs || node->output_count > outputs ||
        lay.carried > outputs)
        return false;

    for (uint32_t i = 0; i < inputs; i++) {
        mt_channel channel = {port(i + lay.skip_inputs, node->input_count), i + lay.skip_inner_inputs,
                              MT_NO_PORT, MT_NO_PORT};
        if (i < lay.carried) {
            channel.inner_output = i + lay.skip_inner_outputs;
            channel.output = port(i, node->output_count);
        }
        MT_PUSH(arena, out->list, channel);
    }
    for (uint32_t i = lay.carried; i < outputs; i++)
        MT_PUSH(
            arena, out->list,
            (mt_channel){MT_NO_PORT, MT_NO_PORT, i + lay.skip_inner_outputs, port(i, node->output_count)});
    return true;
}

/* ---- The flow graph */

typedef struct {
    mt_id_list by_direction[2];
} edges;

static void add_edge(mt_flow *flow, mt_value_id from, mt_value_id to)
{
    if (!from || !to)
        return;
    edges *source = mt_id_table_at(&flow->edges, from), *target = mt_id_table_at(&flow->edges, to);
    MT_PUSH(flow->edges.arena, source->by_direction[MT_FORWARD], to);
    MT_PUSH(flow->edges.arena, target->by_direction[MT_BACKWARD], from);
}

static void add_channel(mt_flow *flow, const mt_node *node, const mt_scope *scope, mt_channel channel)
{
    mt_value_id input = channel.input == MT_NO_PORT ? MT_NONE : node->inputs[channel.input];
    mt_value_id output = channel.output == MT_NO_PORT ? MT_NONE : node->outputs[channel.output];
    mt_value_id entry =
        channel.inner_input == MT_NO_PORT ? MT_NONE : scope->inputs[channel.inner_input].value;
    mt_value_id result =
        channel.inner_output == MT_NO_PORT ? MT_NONE : scope->outputs[channel.inner_output].value;
    add_edge(flow, input, entry);
    add_edge(flow, input, output); /* a loop that makes no trip */
    add_edge(flow, result, entry);
    add_edge(flow, result, output);
}

static void add_conduit(mt_flow *flow, const mt_node *node)
{
    mt_channels channels;
    if (!node || !mt_node_channels(flow->edges.arena, flow->graph, node, &channels))
        return;
    *(bool *)mt_id_table_at(&flow->conduits, node->id) = true;
    for (size_t s = 0; s < channels.scope_count; s++)
        for (size_t c = 0; c < channels.list.count; c++)
            add_channel(flow, node, mt_graph_scope(flow->graph, channels.scopes[s]), channels.list.items[c]);
}

const mt_flow *mt_flow_of(mt_arena *arena, const mt_graph *graph)
{
    mt_flow *flow = MT_NEW(arena, mt_flow);
    *flow = (mt_flow){graph, mt_id_table_new(arena, mt_graph_value_limit(graph), sizeof(edges)),
                      mt_id_table_new(arena, mt_graph_node_limit(graph), sizeof(bool))};
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind == MT_SCOPE_BODY && scope->index == 0)
            add_conduit(flow, mt_graph_node(graph, scope->owner));
    if (!mt_has_functions(graph))
        return flow;
    MT_EACH_NODE (node, graph)
        if (node->callee)
            add_conduit(flow, node);
    return flow;
}

mt_id_list mt_flow_edges(const mt_flow *flow, mt_value_id value, mt_direction direction)
{
    const edges *found = mt_id_table_find(&flow->edges, value);
    return found ? found->by_direction[direction] : (mt_id_list){0};
}

bool mt_flow_is_conduit(const mt_flow *flow, mt_node_id node)
{
    const bool *found = mt_id_table_find(&flow->conduits, node);
    return found && *found;
}

/* ---- The solver */

void mt_solver_push(mt_solver *solver, mt_value_id value)
{
    if (!solver->queued.pages)
        solver->queued =
            mt_id_table_new(solver->arena, mt_graph_value_limit(solver->flow->graph), sizeof(bool));
    bool *queued = mt_id_table_at(&solver->queued, value);
    if (value && !*queued)
        MT_PUSH(solver->arena, solver->queue, value);
    *queued = true;
}

static void visit(mt_solver *solver, mt_node_id node, size_t slot)
{
    if (node && !mt_flow_is_conduit(solver->flow, node))
        solver->node(solver, mt_graph_node(solver->flow->graph, node), slot);
}

void mt_solver_run(mt_solver *solver)
{
    const mt_graph *graph = solver->flow->graph;
    for (size_t at = 0; at < solver->queue.count; at++) {
        if (at % 4096 == 4095)
            mt_progress("Following values", 0, 0);
        const mt_value *value = mt_graph_value(graph, solver->queue.items[at]);
        *(bool *)mt_id_table_at(&solver->queued, value->id) = false;
        mt_id_list next = mt_flow_edges(solver->flow, value->id, solver->direction);
        for (size_t i = 0; i < next.count; i++)
            solver->edge(solver, value, mt_graph_value(graph, next.items[i]));
        if (solver->direction == MT_BACKWARD)
            visit(solver, value->producer, value->slot);
        for (size_t i = 0; solver->direction == MT_FORWARD && i < value->use_count; i++)
            visit(solver, value->uses[i].node, value->uses[i].slot);
    }
    solver->queue.count = 0;
}
