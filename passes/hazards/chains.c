#include "passes/hazards/chains.h"

#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/ops/traits.h"

/* Data that crosses the edge of a subgraph or a function: a list for each value that it comes from. */
typedef struct crossing {
    mt_value_id to;
    const struct crossing *next;
} crossing;

typedef struct {
    mt_value_id value;
    mt_flow flow;
} pending;

struct mt_chains {
    mt_arena *arena;
    const mt_graph *graph;
    const char **node_reasons, **value_reasons;
    uint16_t *flows; /* by value: a bit for each flow that has reached it */
    const crossing **crossings;
    bool *is_conduit; /* by node: its operands have crossings */
    mt_id_list nodes;
    MT_LIST(pending) queue;
};

/* Beyond the flows: the reader stays wide and ends the chain, or it need not stay wide at all. */
enum { ENDS = MT_FLOW_COUNT, UNHARMED };

#define LINEAR "Add Sub Mul MatMul Where Clip Min Max Sum Neg Abs"
#define REDUCING "ReduceSum ReduceMean ReduceMax ReduceMin"
#define POOLING "MaxPool AveragePool GlobalMaxPool GlobalAveragePool"

static const char *const passes_through[MT_FLOW_COUNT] = {
    [MT_FLOW_LARGE] = LINEAR " " REDUCING " " POOLING " Gemm Einsum Conv ConvTranspose Relu LeakyRelu",
    [MT_FLOW_MASK] = LINEAR " " REDUCING,
    [MT_FLOW_TINY] = REDUCING " " POOLING " Mul MatMul Einsum Neg Abs Relu LeakyRelu",
    [MT_FLOW_SMALL] = LINEAR " Einsum",
    [MT_FLOW_SQUARE] = REDUCING " Add Sub Sum Mean Clip Max GlobalAveragePool AveragePool",
    [MT_FLOW_GUARD] = "Add Sub Mul Clip Min Max Sum Neg Abs",
    [MT_FLOW_ROOT] = "",
    [MT_FLOW_INVERSE] = "",
    [MT_FLOW_UNSCALED] = "",
};

static void add_crossing(mt_chains *chains, mt_value_id from, mt_value_id to)
{
    if (!from || !to)
        return;
    crossing *edge = MT_NEW(chains->arena, crossing);
    *edge = (crossing){to, chains->crossings[from]};
    chains->crossings[from] = edge;
}

static void add_channel(mt_chains *chains, const mt_node *node, const mt_scope *scope, mt_channel channel)
{
    mt_value_id input = channel.input == MT_NO_PORT ? MT_NONE : node->inputs[channel.input];
    mt_value_id output = channel.output == MT_NO_PORT ? MT_NONE : node->outputs[channel.output];
    mt_value_id entry =
        channel.inner_input == MT_NO_PORT ? MT_NONE : scope->inputs[channel.inner_input].value;
    mt_value_id result =
        channel.inner_output == MT_NO_PORT ? MT_NONE : scope->outputs[channel.inner_output].value;
    add_crossing(chains, input, entry);
    add_crossing(chains, input, output); /* a loop that makes no trip */
    add_crossing(chains, result, entry);
    add_crossing(chains, result, output);
}

mt_chains *mt_chains_new(mt_arena *arena, const mt_graph *graph)
{
    uint32_t nodes = mt_graph_node_limit(graph), values = mt_graph_value_limit(graph);
    mt_chains *chains = MT_NEW(arena, mt_chains);
    *chains = (mt_chains){
        .arena = arena,
        .graph = graph,
        .node_reasons = MT_NEW_ARRAY(arena, const char *, nodes),
        .value_reasons = MT_NEW_ARRAY(arena, const char *, values),
        .flows = MT_NEW_ARRAY(arena, uint16_t, values),
        .crossings = MT_NEW_ARRAY(arena, const crossing *, values),
        .is_conduit = MT_NEW_ARRAY(arena, bool, nodes),
    };
    MT_EACH_NODE (node, graph) {
        mt_channels channels;
        if (!mt_node_channels(arena, graph, node, &channels))
            continue;
        chains->is_conduit[node->id] = true;
        for (size_t s = 0; s < channels.scope_count; s++)
            for (size_t c = 0; c < channels.list.count; c++)
                add_channel(chains, node, mt_graph_scope(graph, channels.scopes[s]), channels.list.items[c]);
    }
    return chains;
}

static bool input_is_constant(const mt_graph *graph, const mt_node *node, size_t slot)
{
    const mt_value *input = mt_node_input(graph, node, slot);
    return input && input->tensor;
}

static bool gives_divisor(const mt_graph *graph, const mt_node *node)
{
    const mt_value *output = mt_node_output(graph, node, 0);
    for (size_t i = 0; output && i < output->use_count; i++)
        if (mt_node_is(mt_graph_node(graph, output->uses[i].node),
                       output->uses[i].slot ? "Div" : "Reciprocal"))
            return true;
    return false;
}

/* An epsilon has done its work once something is divided by what it guards. A reciprocal only puts that off.
 */
static int after_guard(const mt_graph *graph, const mt_node *node, size_t slot, mt_flow flow)
{
    bool divides = mt_node_is(node, "Div") && slot == 1;
    if (mt_node_is_any(node, "Reciprocal Pow") || (divides && input_is_constant(graph, node, 0)))
        return MT_FLOW_INVERSE;
    if (flow == MT_FLOW_ROOT && mt_node_is(node, "Mul") && gives_divisor(graph, node))
        return MT_FLOW_GUARD;
    if (flow == MT_FLOW_ROOT)
        return divides || mt_node_is(node, "Log") ? ENDS : UNHARMED;
    if (mt_node_is(node, "Sqrt"))
        return MT_FLOW_ROOT;
    return mt_node_is_any(node, passes_through[flow]) ? (int)flow : ENDS;
}

/* Whether it is left out, or all of it is below f16's normal numbers. */
static bool is_negligible(const mt_chains *chains, const mt_value *value)
{
    if (!value || !mt_tensor_has_stats(value->tensor))
        return !value || chains->flows[value->id] & 1U << MT_FLOW_TINY;
    mt_range range = mt_tensor_range(value->tensor);
    return mt_range_peak(&range) < mt_dtype_row(MT_F16)->min_normal;
}

/* It stays tiny until something of an ordinary size may join it. */
static int after_tiny(const mt_chains *chains, const mt_node *node, size_t slot)
{
    const mt_graph *graph = chains->graph;
    if (mt_node_is_any(node, "Gemm Conv ConvTranspose"))
        return slot < 2 && is_negligible(chains, mt_node_input(graph, node, 2)) ? MT_FLOW_TINY : ENDS;
    if (mt_node_is_any(node, "Add Sub") && is_negligible(chains, mt_node_input(graph, node, slot == 0)))
        return MT_FLOW_TINY;
    if (mt_node_is_any(node, passes_through[MT_FLOW_TINY]) || mt_node_casts(node))
        return MT_FLOW_TINY;
    if (mt_node_moves_data(node))
        return slot == 0 && !mt_node_is(node, "Concat") ? MT_FLOW_TINY : MT_FLOW_SMALL;
    return mt_node_is_any(node, passes_through[MT_FLOW_SMALL]) ? MT_FLOW_SMALL : ENDS;
}

/* What becomes of a flow that enters `node` at `slot`. */
static int after(const mt_chains *chains, const mt_node *node, size_t slot, mt_flow flow)
{
    const mt_graph *graph = chains->graph;
    if (mt_node_ignores_elements(node, slot))
        return UNHARMED;
    if (flow == MT_FLOW_TINY)
        return after_tiny(chains, node, slot);
    if (mt_node_casts(node) || mt_node_moves_data(node))
        return (int)flow;
    if (flow == MT_FLOW_GUARD || flow == MT_FLOW_ROOT)
        return after_guard(graph, node, slot, flow);

    bool is_huge = flow == MT_FLOW_LARGE || flow == MT_FLOW_MASK;
    if (is_huge && mt_node_is_any(node, "Clip Min Max") && input_is_constant(graph, node, slot))
        return ENDS; /* a bound that is never reached leaves the result as it was */
    bool divided = mt_node_is(node, "Div") && slot == 0;
    if (flow == MT_FLOW_MASK && divided)
        return (int)flow;
    if (flow == MT_FLOW_SQUARE && (divided || mt_node_is(node, "Mul")))
        return input_is_constant(graph, node, slot == 0) ||
                       mt_value_is_size(graph, mt_node_input(graph, node, slot == 0))
                   ? (int)flow
                   : ENDS;
    if (flow == MT_FLOW_INVERSE && mt_node_is(node, "Mul") && input_is_constant(graph, node, slot == 0))
        return (int)flow;
    return mt_node_is_any(node, passes_through[flow]) ? (int)flow : ENDS;
}

static void keep_node(mt_chains *chains, mt_node_id node, const char *reason)
{
    if (chains->node_reasons[node] || chains->is_conduit[node])
        return;
    chains->node_reasons[node] = reason;
    MT_PUSH(chains->arena, chains->nodes, node);
}

static void reach(mt_chains *chains, mt_value_id value, mt_flow flow, const char *reason)
{
    if (!mt_compute_type_of(mt_graph_value(chains->graph, value)) || chains->flows[value] & (1U << flow))
        return;
    chains->flows[value] |= (uint16_t)(1U << flow);
    if (!chains->value_reasons[value] && flow != MT_FLOW_ROOT)
        chains->value_reasons[value] = reason;
    MT_PUSH(chains->arena, chains->queue, (pending){value, flow});
}

static void reach_outputs(mt_chains *chains, const mt_node *node, mt_flow flow, const char *reason)
{
    for (size_t slot = 0; slot < node->output_count; slot++)
        reach(chains, node->outputs[slot], flow, reason);
}

/* In mean(x * x) - mean(x) * mean(x), no sum follows the second square, but it is as large as the first. */
static void keep_subtracted_square(mt_chains *chains, const mt_node *sub, const char *reason)
{
    const mt_node *square = mt_value_producer(chains->graph, mt_node_input(chains->graph, sub, 1));
    if (mt_node_is(square, "Pow") ||
        (mt_node_is(square, "Mul") && square->input_count == 2 && square->inputs[0] == square->inputs[1]))
        keep_node(chains, square->id, reason);
}

static void spread(mt_chains *chains, const char *reason)
{
    while (chains->queue.count) {
        pending next = chains->queue.items[--chains->queue.count];
        for (const crossing *edge = chains->crossings[next.value]; edge; edge = edge->next)
            reach(chains, edge->to, next.flow, reason);

        const mt_value *value = mt_graph_value(chains->graph, next.value);
        for (size_t i = 0; i < value->use_count; i++) {
            const mt_node *reader = mt_graph_node(chains->graph, value->uses[i].node);
            if (chains->is_conduit[reader->id])
                continue;
            int flow = after(chains, reader, value->uses[i].slot, next.flow);
            if (flow != UNHARMED)
                keep_node(chains, reader->id, reason);
            if (flow == MT_FLOW_SQUARE && mt_node_is(reader, "Sub"))
                keep_subtracted_square(chains, reader, reason);
            if (flow < MT_FLOW_COUNT)
                reach_outputs(chains, reader, (mt_flow)flow, reason);
        }
    }
}

void mt_chains_add_node(mt_chains *chains, const mt_node *node, mt_flow flow, const char *reason)
{
    keep_node(chains, node->id, reason);
    reach_outputs(chains, node, flow, reason);
    spread(chains, reason);
}

void mt_chains_add_end(mt_chains *chains, const mt_node *node, const char *reason)
{
    keep_node(chains, node->id, reason);
}

void mt_chains_add_value(mt_chains *chains, const mt_value *value, mt_flow flow, const char *reason)
{
    reach(chains, value->id, flow, reason);
    spread(chains, reason);
}

void mt_chains_add_hazard(mt_chains *chains, const mt_hazard *hazard)
{
    static const mt_flow flow_from_constant[] = {
        [MT_HAZARD_WEIGHT_OVERFLOW] = MT_FLOW_LARGE,
        [MT_HAZARD_WEIGHT_UNDERFLOW] = MT_FLOW_SMALL,
        [MT_HAZARD_MASK] = MT_FLOW_MASK,
        [MT_HAZARD_EPSILON] = MT_FLOW_GUARD,
    };
    for (size_t i = 0; i < hazard->nodes.count; i++) {
        const mt_node *node = mt_graph_node(chains->graph, hazard->nodes.items[i]);
        if (hazard->kind == MT_HAZARD_SQUARE && mt_node_is_any(node, "Pow Mul ReduceSumSquare"))
            mt_chains_add_node(chains, node, MT_FLOW_SQUARE, hazard->reason);
        else if (hazard->kind == MT_HAZARD_EPSILON && !hazard->value && mt_node_is(node, "Clip"))
            mt_chains_add_node(chains, node, MT_FLOW_GUARD, hazard->reason);
        else
            keep_node(chains, node->id, hazard->reason);
    }

    const mt_value *constant = mt_graph_value(chains->graph, hazard->value);
    if (!constant || hazard->kind >= MT_COUNT(flow_from_constant))
        return;
    if (constant->producer && !constant->tensor)
        keep_node(chains, constant->producer, hazard->reason);
    mt_flow flow = flow_from_constant[hazard->kind];
    if (flow == MT_FLOW_SMALL && is_negligible(chains, constant))
        flow = MT_FLOW_TINY;
    mt_chains_add_value(chains, constant, flow, hazard->reason);
}

mt_id_list mt_chains_nodes(const mt_chains *chains)
{
    return chains->nodes;
}

const char *mt_chains_node_reason(const mt_chains *chains, mt_node_id node)
{
    return chains->node_reasons[node];
}

const char *mt_chains_value_reason(const mt_chains *chains, mt_value_id value)
{
    return chains->value_reasons[value];
}

const char *mt_chains_misfit_reason(const mt_chains *chains, mt_value_id value)
{
    unsigned at_risk = 1U << MT_FLOW_SQUARE | 1U << MT_FLOW_ROOT;
    return chains->flows[value] & ~at_risk ? chains->value_reasons[value] : NULL;
}
