/* Which value of the reference a value should be compared with. Ids settle it between snapshots of one model
 * and names between files. What a conversion renamed, split or copied is then found by its place in the
 * graph. */
#include "passes/measure/match.h"

#include "core/analysis/quant.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

#include <string.h>

typedef struct {
    const mt_graph *graph, *reference;
    uint32_t shared_values, shared_nodes; /* ids below these mean the same in both */
    mt_scope_id *scopes;                  /* by scope: the reference's */
    mt_node_id *nodes;
    mt_value_id *values;
    mt_arena *arena;
} matcher;

/* A weight that was quantised keeps its name, but not its scale. */
static bool comparable(const mt_value *a, const mt_value *b)
{
    if (!a || !b)
        return false;
    mt_dtype x = mt_value_dtype(a), y = mt_value_dtype(b);
    return x == y || ((!x || mt_is_compute_type(x)) && (!y || mt_is_compute_type(y)));
}

static void pair(matcher *m, const mt_value *value, const mt_value *counterpart)
{
    if (comparable(value, counterpart) && !m->values[value->id])
        m->values[value->id] = counterpart->id;
}

static const mt_value *namesake(const matcher *m, const mt_value *value)
{
    if (value->id < m->shared_values && mt_graph_value(m->reference, value->id))
        return mt_graph_value(m->reference, value->id);
    if (m->scopes[value->scope])
        return mt_graph_resolve(m->reference, m->scopes[value->scope], value->name);
    if (mt_graph_value_namesakes(m->reference, value->name) != 1)
        return NULL;
    return mt_graph_value(m->reference, mt_graph_values_named(m->arena, m->reference, value->name).items[0]);
}

static bool same_operator(const mt_node *a, const mt_node *b)
{
    return b && strcmp(a->op, b->op) == 0 && strcmp(a->domain, b->domain) == 0;
}

static bool is_activation(const mt_node *node)
{
    return mt_node_is(node, "Relu") || mt_node_has(node, MT_CLAMPS);
}

/* A quantiser that absorbs a Relu or a Clip gives that one's name to the value before it. */
static const mt_value *before_folding(const matcher *m, const mt_value *value)
{
    const mt_value *named = namesake(m, value);
    const mt_node *own = mt_value_producer(m->graph, value), *folded = mt_value_producer(m->reference, named);
    mt_quant quant;
    return own && is_activation(folded) && !is_activation(own) &&
                   !mt_node_has(own, MT_DEQUANTISES | MT_MOVES | MT_CASTS) &&
                   mt_quant_of_wide(m->graph, value, &quant)
               ? mt_node_input(m->reference, folded, 0)
               : named;
}

/* The reference's producer of what the node's output is called, or is called after a Cast. */
static const mt_node *producer_of_same_output(const matcher *m, const mt_node *node)
{
    const mt_value *output = mt_node_output(m->graph, node, 0);
    if (!output)
        return NULL;
    const mt_node *twin = mt_value_producer(m->reference, before_folding(m, output));
    for (size_t i = 0; i < output->use_count && !same_operator(node, twin); i++) {
        const mt_node *reader = mt_graph_node(m->graph, output->uses[i].node);
        const mt_value *cast =
            mt_node_casts(reader) && output->uses[i].slot == 0 ? mt_node_output(m->graph, reader, 0) : NULL;
        twin = cast ? mt_value_producer(m->reference, namesake(m, cast)) : NULL;
    }
    return twin;
}

static const mt_node *twin_of(const matcher *m, const mt_node *node)
{
    const mt_node *twin = node->id < m->shared_nodes ? mt_graph_node(m->reference, node->id) : NULL;
    if (twin)
        return twin->input_count == node->input_count || same_operator(node, twin) ? twin : NULL;
    if (node->name[0] && mt_graph_node_namesakes(m->reference, node->name) == 1)
        twin = mt_graph_node(m->reference, mt_graph_nodes_named(m->arena, m->reference, node->name).items[0]);
    if (!twin)
        twin = producer_of_same_output(m, node);
    return same_operator(node, twin) ? twin : NULL;
}

static void match_bodies(matcher *m, const mt_node *node, const mt_node *twin)
{
    for (size_t i = 0; i < node->attr_count; i++) {
        const mt_attr *attr = &node->attrs[i], *other = mt_node_attr(twin, attr->name);
        if (attr->kind == MT_ATTR_GRAPH && other && other->kind == MT_ATTR_GRAPH && attr->body)
            m->scopes[attr->body] = other->body;
    }
}

static void match_by_place(matcher *m, const mt_node *node)
{
    const mt_node *twin = mt_graph_node(m->reference, m->nodes[node->id]);
    for (size_t slot = 0; twin && slot < node->output_count; slot++)
        pair(m, mt_node_output(m->graph, node, slot), mt_node_output(m->reference, twin, slot));
    for (size_t slot = 0; twin && slot < node->input_count; slot++)
        pair(m, mt_node_input(m->graph, node, slot), mt_node_input(m->reference, twin, slot));

    const mt_value *source = mt_node_input(m->graph, node, 0);
    if (!twin && source && mt_node_has(node, MT_CASTS | MT_COPIES))
        pair(m, mt_node_output(m->graph, node, 0), mt_graph_value(m->reference, m->values[source->id]));
}

/* What comes out of a pair stands for what went in, after any activation that only the reference has. */
static void match_decoded(matcher *m, const mt_node *node)
{
    mt_quant decoded, encoded;
    if (!mt_quant_at(m->graph, node, 0, &decoded) || decoded.role != MT_QUANT_DECODES || !decoded.wide ||
        !mt_quant_of_codes(m->graph, decoded.codes, &encoded) || encoded.role != MT_QUANT_ENCODES ||
        !encoded.wide)
        return;
    const mt_value *source = mt_graph_value(m->reference, m->values[encoded.wide->id]);
    const mt_node *next = source && source->use_count == 1 && !source->output_count
                              ? mt_graph_node(m->reference, source->uses[0].node)
                              : NULL;
    bool is_folded = is_activation(next) && !is_activation(mt_first_reader(m->graph, decoded.wide, NULL));
    pair(m, decoded.wide, is_folded ? mt_node_output(m->reference, next, 0) : source);
}

/* A scale may bear the name of a weight of the reference. */
static bool is_factor(const matcher *m, const mt_value *value)
{
    return value->id >= m->shared_values && value->use_count &&
           mt_takes_scale(mt_graph_node(m->graph, value->uses[0].node), value->uses[0].slot);
}

const mt_value_id *mt_match_values(mt_arena *arena, const mt_runnable *runnable, const mt_runnable *reference)
{
    matcher m = {
        .graph = runnable->graph,
        .reference = reference->graph,
        .scopes = MT_NEW_ARRAY(arena, mt_scope_id, mt_graph_scope_limit(runnable->graph)),
        .nodes = MT_NEW_ARRAY(arena, mt_node_id, mt_graph_node_limit(runnable->graph)),
        .values = MT_NEW_ARRAY(arena, mt_value_id, mt_graph_value_limit(runnable->graph)),
        .arena = arena,
    };
    if (mt_graphs_related(runnable->source, reference->source)) {
        const mt_graph *common = runnable->source == reference->source ? reference->graph : reference->source;
        m.shared_values = mt_graph_value_limit(common);
        m.shared_nodes = mt_graph_node_limit(common);
    }

    m.scopes[MT_MAIN] = MT_MAIN;
    MT_EACH_NODE (node, m.graph) {
        const mt_node *twin = twin_of(&m, node);
        if (!twin)
            continue;
        m.nodes[node->id] = twin->id;
        match_bodies(&m, node, twin);
    }
    MT_EACH_VALUE (value, m.graph)
        if (!is_factor(&m, value))
            pair(&m, value, before_folding(&m, value));
    MT_EACH_NODE (node, m.graph) {
        match_decoded(&m, node);
        match_by_place(&m, node);
    }
    return m.values;
}
