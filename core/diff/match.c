#include "core/diff/match.h"

#include "core/analysis/quant.h"
#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

#include <stdlib.h>
#include <string.h>

enum { BEFORE, AFTER, SIDES };

/* A smaller weight says little of where it is used: a model has many constants that hold 1. */
enum { TELLING_SIZE = 16, MOST_CARRIERS = 4 };

/* What two nodes or weights must agree on. Keys are hashes: a collision could pair strangers, but never hide
 * a difference. */
enum { BY_ORIGIN = 1, BY_NAME = 2, BY_OP = 4, BY_OUTPUT = 8, BY_INPUTS = 16, BY_DATA = 32, BY_DISUSE = 64 };

/* Exporters number their names, so one name alone is weaker evidence than the edges are. */
static const unsigned SURE_ROUNDS[] = {BY_ORIGIN, BY_NAME | BY_OUTPUT, BY_OP | BY_OUTPUT | BY_INPUTS};
static const unsigned LAST_ROUNDS[] = {BY_NAME, BY_OP | BY_OUTPUT, BY_OP | BY_INPUTS, BY_OUTPUT};

typedef struct {
    uint64_t key;
    uint32_t rank, id; /* equal keys pair up in the order of their ranks */
} candidate;

/* Ids of the first model. */
typedef struct {
    mt_id_list ids;
    size_t done;
} queue;

typedef struct {
    mt_arena *arena;
    const mt_graph *graph[SIDES];
    mt_match match;
    mt_id_list *weights[SIDES]; /* by scope */
    MT_LIST(candidate) listed[SIDES];
    queue scopes, nodes, values; /* paired, but not yet followed */
} matcher;

static uint32_t partner(const mt_pairs *pairs, int side, uint32_t id)
{
    return (side == BEFORE ? pairs->forward : pairs->back)[id];
}

/* False if either is missing or already has a counterpart. */
static bool pair(matcher *m, mt_pairs *pairs, queue *waiting, uint32_t left, uint32_t right)
{
    if (!left || !right || pairs->forward[left] || pairs->back[right])
        return false;
    pairs->forward[left] = right;
    pairs->back[right] = left;
    MT_PUSH(m->arena, waiting->ids, left);
    return true;
}

static void pair_scopes(matcher *m, mt_scope_id left, mt_scope_id right)
{
    pair(m, &m->match.scopes, &m->scopes, left, right);
}

static void pair_values(matcher *m, mt_value_id left, mt_value_id right)
{
    pair(m, &m->match.values, &m->values, left, right);
}

static void pair_nodes(matcher *m, mt_node_id left, mt_node_id right)
{
    const mt_node *old = mt_graph_node(m->graph[BEFORE], left), *new = mt_graph_node(m->graph[AFTER], right);
    if (m->match.scopes.forward[old->scope] != new->scope ||
        !pair(m, &m->match.nodes, &m->nodes, left, right))
        return;
    for (uint32_t i = 0; i < old->output_count && i < new->output_count; i++)
        pair_values(m, old->outputs[i], new->outputs[i]);
}

/* ---- Pairing by key */

static uint64_t mix(uint64_t key, uint64_t word)
{
    return (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) + word;
}

static uint64_t mix_text(uint64_t key, const char *text)
{
    return mix(key, mt_hash_text(text));
}

static uint64_t op_key(const mt_node *node)
{
    return mix_text(mix_text(0, node->domain), node->op);
}

static void list(matcher *m, int side, uint64_t key, uint32_t id)
{
    MT_PUSH(m->arena, m->listed[side], (candidate){key, (uint32_t)m->listed[side].count, id});
}

static int by_key(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static bool is_alone(const matcher *m, int side, size_t at)
{
    const candidate *items = m->listed[side].items;
    return (at == 0 || items[at - 1].key != items[at].key) &&
           (at + 1 == m->listed[side].count || items[at + 1].key != items[at].key);
}

typedef enum { IN_ORDER, ONLY_IF_ALONE } tie_rule;

/* Pairs the listed candidates that have equal keys, and empties the lists. */
static void pair_listed(matcher *m, void (*join)(matcher *m, uint32_t left, uint32_t right), tie_rule ties)
{
    size_t left_count = m->listed[BEFORE].count, right_count = m->listed[AFTER].count;
    for (int side = BEFORE; side < SIDES && left_count && right_count; side++)
        qsort(m->listed[side].items, m->listed[side].count, sizeof(candidate), by_key);
    for (size_t i = 0, j = 0; i < left_count && j < right_count;) {
        candidate a = m->listed[BEFORE].items[i], b = m->listed[AFTER].items[j];
        if (a.key == b.key && (ties == IN_ORDER || (is_alone(m, BEFORE, i) && is_alone(m, AFTER, j))))
            join(m, a.id, b.id);
        i += a.key <= b.key;
        j += a.key >= b.key;
    }
    m->listed[BEFORE].count = m->listed[AFTER].count = 0;
}

/* An input that has a counterpart counts under its name in the first model. */
static const char *input_name(const matcher *m, int side, mt_value_id input)
{
    mt_value_id old = side == AFTER ? m->match.values.back[input] : MT_NONE;
    const mt_value *value = mt_graph_value(m->graph[old ? BEFORE : side], old ? old : input);
    return value ? value->name : "";
}

static bool has_what_is_asked(const matcher *m, const mt_node *node, unsigned by)
{
    if (by == BY_ORIGIN)
        return node->origin && mt_graph_source(m->graph[BEFORE]) == mt_graph_source(m->graph[AFTER]);
    return by & BY_NAME ? *node->name != '\0' : !(by & BY_INPUTS) || node->input_count;
}

static uint64_t node_key(const matcher *m, int side, const mt_node *node, unsigned by)
{
    const mt_value *output = mt_node_output(m->graph[side], node, 0);
    uint64_t key = by & BY_OP ? op_key(node) : 0;
    if (by & BY_ORIGIN)
        key = mix(key, (uintptr_t)node->origin);
    if (by & BY_NAME)
        key = mix_text(key, node->name);
    if (by & BY_OUTPUT)
        key = mix_text(key, output ? output->name : "");
    for (uint32_t i = 0; (by & BY_INPUTS) && i < node->input_count; i++)
        key = mix_text(key, input_name(m, side, node->inputs[i]));
    return key;
}

static void pair_nodes_by(matcher *m, const mt_scope *const scopes[SIDES], unsigned by)
{
    for (int side = BEFORE; side < SIDES; side++)
        MT_EACH_NODE_IN (node, m->graph[side], scopes[side]->id)
            if (!partner(&m->match.nodes, side, node->id) && has_what_is_asked(m, node, by))
                list(m, side, node_key(m, side, node, by), node->id);
    pair_listed(m, pair_nodes, IN_ORDER);
}

static void pair_bodies(matcher *m, const mt_node *const owners[SIDES])
{
    for (int side = BEFORE; side < SIDES; side++)
        for (uint32_t i = 0; i < owners[side]->body_count; i++)
            list(m, side, mix_text(0, mt_graph_scope(m->graph[side], owners[side]->bodies[i])->name),
                 owners[side]->bodies[i]);
    pair_listed(m, pair_scopes, IN_ORDER);
}

static void pair_functions(matcher *m)
{
    for (int side = BEFORE; side < SIDES; side++)
        MT_EACH_SCOPE (scope, m->graph[side])
            if (scope->kind == MT_SCOPE_FUNCTION)
                list(m, side, mix_text(mix_text(mix_text(0, scope->domain), scope->name), scope->overload),
                     scope->id);
    pair_listed(m, pair_scopes, IN_ORDER);
}

/* ---- Following edges */

/* Whether it only copies its input, perhaps to another type, and has no counterpart. */
static bool is_free_carrier(const matcher *m, int side, const mt_node *node)
{
    return mt_node_has(node, MT_COPIES | MT_CASTS | MT_QUANTISES | MT_DEQUANTISES) &&
           !partner(&m->match.nodes, side, node->id);
}

static const mt_value *origin_of(const matcher *m, int side, const mt_value *value)
{
    for (int step = 0; step < MOST_CARRIERS; step++) {
        const mt_node *node = mt_value_producer(m->graph[side], value);
        if (!is_free_carrier(m, side, node))
            break;
        value = mt_node_input(m->graph[side], node, 0);
    }
    return value;
}

/* Two values stand in the same place. Pairs them, or the nodes that make them, if they are of one kind. */
static bool pair_if_alike(matcher *m, const mt_value *old, const mt_value *new)
{
    if (!old || !new)
        return false;
    const mt_node *left = mt_value_producer(m->graph[BEFORE], old);
    const mt_node *right = mt_value_producer(m->graph[AFTER], new);
    if (left && right && op_key(left) == op_key(right)) {
        pair_nodes(m, left->id, right->id);
        return true;
    }
    bool alike = (old->tensor && new->tensor) || (old->is_input && new->is_input);
    if (alike && m->match.scopes.forward[old->scope] == new->scope)
        pair_values(m, old->id, new->id);
    return alike;
}

static void pair_sources(matcher *m, const mt_value *old, const mt_value *new)
{
    if (old && new && m->match.values.forward[old->id] != new->id && !pair_if_alike(m, old, new))
        pair_if_alike(m, origin_of(m, BEFORE, old), origin_of(m, AFTER, new));
}

/* Without its scales and zero points, a quantised operator has the operands of the wide one. */
static size_t past_scales(const mt_node *node, size_t slot)
{
    while (mt_takes_scale(node, slot) || mt_takes_zero_point(node, slot))
        slot++;
    return slot;
}

static void follow_node(matcher *m, mt_node_id id)
{
    const mt_node *nodes[SIDES] = {mt_graph_node(m->graph[BEFORE], id),
                                   mt_graph_node(m->graph[AFTER], m->match.nodes.forward[id])};
    bool is_same_op = op_key(nodes[BEFORE]) == op_key(nodes[AFTER]);
    for (size_t i = 0, k = 0; i < nodes[BEFORE]->input_count; i++, k++) {
        i = is_same_op ? i : past_scales(nodes[BEFORE], i);
        k = is_same_op ? k : past_scales(nodes[AFTER], k);
        pair_sources(m, mt_node_input(m->graph[BEFORE], nodes[BEFORE], i),
                     mt_node_input(m->graph[AFTER], nodes[AFTER], k));
    }
    pair_bodies(m, nodes);
}

/* Mul(x, x) is one reader. */
static bool is_first_use(const mt_node *reader, mt_use use)
{
    return use.slot == 0 || reader->inputs[use.slot - 1] != reader->inputs[use.slot];
}

/* Lists those that have no counterpart, also behind `carriers` more copies. */
static void list_readers(matcher *m, int side, const mt_value *value, int carriers)
{
    for (uint32_t i = 0; value && i < value->use_count; i++) {
        mt_use use = value->uses[i];
        const mt_node *reader =
            partner(&m->match.nodes, side, use.node) ? NULL : mt_graph_node(m->graph[side], use.node);
        if (!reader || !is_first_use(reader, use))
            continue;
        list(m, side, op_key(reader), reader->id);
        if (carriers && use.slot == 0 && is_free_carrier(m, side, reader))
            list_readers(m, side, mt_node_output(m->graph[side], reader, 0), carriers - 1);
    }
}

/* Pairs the readers that their operator tells apart from the value's other readers. */
static void follow_value(matcher *m, mt_value_id id)
{
    const mt_value *old = mt_graph_value(m->graph[BEFORE], id);
    if (old->tensor && old->tensor->count < TELLING_SIZE)
        return;
    list_readers(m, BEFORE, old, MOST_CARRIERS);
    list_readers(m, AFTER, mt_graph_value(m->graph[AFTER], m->match.values.forward[id]), MOST_CARRIERS);
    pair_listed(m, pair_nodes, ONLY_IF_ALONE);
}

/* An input has one producer but a value many readers, so the way back is the surer one and goes first. */
static void spread(matcher *m)
{
    while (m->nodes.done < m->nodes.ids.count || m->values.done < m->values.ids.count) {
        if (m->nodes.done < m->nodes.ids.count)
            follow_node(m, m->nodes.ids.items[m->nodes.done++]);
        else
            follow_value(m, m->values.ids.items[m->values.done++]);
    }
}

/* ---- Weights, inputs and outputs */

/* Of its shape and a few elements from the middle, since a table's first row is often padding. */
static uint64_t data_key(const mt_tensor *tensor)
{
    uint64_t key = 0, bits[TELLING_SIZE] = {0};
    for (uint32_t i = 0; i < tensor->rank; i++)
        key = mix(key, (uint64_t)tensor->dims[i]);
    size_t count = tensor->count < TELLING_SIZE ? (size_t)tensor->count : TELLING_SIZE;
    if (count && mt_tensor_readable(tensor) && !mt_tensor_verify(tensor))
        mt_tensor_read(tensor, (tensor->count - count) / 2, count, MT_F64, bits);
    for (size_t i = 0; i < count; i++)
        key = mix(key, bits[i]);
    return key;
}

/* Two Constants are paired as nodes. */
static void pair_weights(matcher *m, mt_value_id left, mt_value_id right)
{
    pair_if_alike(m, mt_graph_value(m->graph[BEFORE], left), mt_graph_value(m->graph[AFTER], right));
}

static void pair_weights_by(matcher *m, const mt_scope *const scopes[SIDES], unsigned by)
{
    for (int side = BEFORE; side < SIDES; side++) {
        const mt_id_list *weights = &m->weights[side][scopes[side]->id];
        for (size_t i = 0; i < weights->count; i++) {
            const mt_value *weight = mt_graph_value(m->graph[side], weights->items[i]);
            if (partner(&m->match.values, side, weight->id) ||
                (by == BY_DATA && weight->tensor->count < TELLING_SIZE) ||
                ((by & BY_DISUSE) && mt_value_is_used(weight)))
                continue;
            uint64_t key = by & BY_DATA ? data_key(weight->tensor) : 0;
            list(m, side, by & BY_NAME ? mix_text(key, weight->name) : key, weight->id);
        }
    }
    pair_listed(m, pair_weights, by == BY_DATA ? ONLY_IF_ALONE : IN_ORDER);
}

static const mt_value *namesake(const matcher *m, const mt_value *value)
{
    mt_scope_id scope = value ? m->match.scopes.forward[value->scope] : MT_NONE;
    const mt_value *other = scope ? mt_graph_resolve(m->graph[AFTER], scope, value->name) : NULL;
    return other && other->scope == scope ? other : NULL;
}

/* Quantisers add to a weight's name: w_quantized, w_Q4, w_DQ_Q4. Gives the weight that it was in `scope`. */
static const mt_value *named_original(const matcher *m, int side, mt_scope_id scope, const mt_value *codes)
{
    enum { MOST_SUFFIXES = 2 };
    char *name = mt_arena_strdup(m->arena, codes->name);
    for (int cuts = 0; cuts <= MOST_SUFFIXES; cuts++) {
        const mt_value *found = mt_graph_resolve(m->graph[side], scope, name);
        if (found)
            return cuts && found->tensor && found->scope == scope ? found : NULL;
        char *suffix = strrchr(name, '_');
        if (suffix)
            *suffix = '\0';
    }
    return NULL;
}

static void pair_quantised_weights(matcher *m, const mt_scope *const scopes[SIDES])
{
    for (int side = BEFORE; side < SIDES; side++) {
        const mt_id_list *weights = &m->weights[side][scopes[side]->id];
        for (size_t i = 0; i < weights->count; i++) {
            const mt_value *codes = mt_graph_value(m->graph[side], weights->items[i]);
            mt_quant quant;
            if (partner(&m->match.values, side, codes->id) ||
                !mt_quant_of_codes(m->graph[side], codes, &quant) ||
                (quant.wide && mt_first_reader(m->graph[side], quant.wide, mt_takes_scale)))
                continue;
            const mt_value *wide = named_original(m, !side, scopes[!side]->id, codes);
            if (wide)
                pair_if_alike(m, side == BEFORE ? codes : wide, side == BEFORE ? wide : codes);
        }
    }
}

static void pair_inputs_by_name(matcher *m, const mt_scope *const scopes[SIDES])
{
    for (int side = BEFORE; side < SIDES; side++) {
        for (uint32_t i = 0; i < scopes[side]->input_count; i++) {
            const mt_value *input = mt_graph_value(m->graph[side], scopes[side]->inputs[i].value);
            if (input)
                list(m, side, mix_text(0, input->name), input->id);
        }
    }
    pair_listed(m, pair_values, IN_ORDER);
}

static void pair_inputs_by_place(matcher *m, const mt_scope *const scopes[SIDES])
{
    if (scopes[BEFORE]->input_count != scopes[AFTER]->input_count)
        return;
    for (uint32_t i = 0; i < scopes[BEFORE]->input_count; i++)
        pair_values(m, scopes[BEFORE]->inputs[i].value, scopes[AFTER]->inputs[i].value);
}

/* By name, or else by place. */
static void pair_outputs(matcher *m, const mt_scope *const scopes[SIDES])
{
    for (uint32_t i = 0; i < scopes[BEFORE]->output_count; i++) {
        const mt_value *old = mt_graph_value(m->graph[BEFORE], scopes[BEFORE]->outputs[i].value);
        const mt_value *new = namesake(m, old);
        if (!(new &&new->output_count) && scopes[BEFORE]->output_count == scopes[AFTER]->output_count)
            new = mt_graph_value(m->graph[AFTER], scopes[AFTER]->outputs[i].value);
        pair_sources(m, old, new);
    }
}

static void pair_last_values(matcher *m)
{
    MT_EACH_VALUE (old, m->graph[BEFORE]) {
        const mt_value *new = m->match.values.forward[old->id] ? NULL : namesake(m, old);
        if (new && !old->tensor == !new->tensor)
            pair_values(m, old->id, new->id);
    }
}

/* ---- Scopes */

static void match_scope(matcher *m, mt_scope_id id)
{
    const mt_scope *scopes[SIDES] = {mt_graph_scope(m->graph[BEFORE], id),
                                     mt_graph_scope(m->graph[AFTER], m->match.scopes.forward[id])};
    pair_inputs_by_name(m, scopes);
    for (size_t i = 0; i < MT_COUNT(SURE_ROUNDS); i++)
        pair_nodes_by(m, scopes, SURE_ROUNDS[i]);
    size_t first_weight = m->values.ids.count;
    pair_weights_by(m, scopes, BY_NAME | BY_DATA);
    pair_weights_by(m, scopes, BY_DATA);
    pair_quantised_weights(m, scopes);
    /* Their readers are paired at once, before a guess from further away can reach them. */
    for (size_t end = m->values.ids.count; first_weight < end; first_weight++)
        follow_value(m, m->values.ids.items[first_weight]);
    pair_outputs(m, scopes);
    spread(m);
    pair_weights_by(m, scopes, BY_DATA | BY_DISUSE);
    pair_weights_by(m, scopes, BY_NAME);
    pair_inputs_by_place(m, scopes);
    spread(m);
    for (size_t i = 0; i < MT_COUNT(LAST_ROUNDS); i++) {
        pair_nodes_by(m, scopes, LAST_ROUNDS[i]);
        spread(m);
    }
}

static mt_id_list *weights_by_scope(mt_arena *arena, const mt_graph *graph)
{
    mt_id_list *weights = MT_NEW_ARRAY(arena, mt_id_list, mt_graph_scope_limit(graph));
    MT_EACH_VALUE (value, graph)
        if (value->tensor)
            MT_PUSH(arena, weights[value->scope], value->id);
    return weights;
}

static mt_pairs new_pairs(mt_arena *arena, uint32_t left_limit, uint32_t right_limit)
{
    return (mt_pairs){MT_NEW_ARRAY(arena, uint32_t, left_limit), MT_NEW_ARRAY(arena, uint32_t, right_limit)};
}

mt_match mt_match_graphs(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    mt_scratch scratch;
    matcher m = {.arena = mt_scratch_open(&scratch), .graph = {before, after}};
    m.match.nodes = new_pairs(arena, mt_graph_node_limit(before), mt_graph_node_limit(after));
    m.match.values = new_pairs(arena, mt_graph_value_limit(before), mt_graph_value_limit(after));
    m.match.scopes = new_pairs(arena, mt_graph_scope_limit(before), mt_graph_scope_limit(after));
    for (int side = BEFORE; side < SIDES; side++)
        m.weights[side] = weights_by_scope(m.arena, m.graph[side]);
    pair_scopes(&m, MT_MAIN, MT_MAIN);
    pair_functions(&m);
    while (m.scopes.done < m.scopes.ids.count) {
        mt_progress("Matching nodes", m.scopes.done, m.scopes.ids.count);
        match_scope(&m, m.scopes.ids.items[m.scopes.done++]);
    }
    pair_last_values(&m);
    mt_scratch_close(&scratch);
    return m.match;
}
