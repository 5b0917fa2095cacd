#include "core/graph/match.h"

#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/query.h"

#include <stdlib.h>
#include <string.h>

/* What two nodes must agree on. Keys are hashes: a collision could pair strangers, but never hide a
 * difference. */
enum { BY_ORIGIN = 1, BY_NAME = 2, BY_OP = 4, BY_OUTPUT = 8, BY_INPUTS = 16 };
static const unsigned ROUNDS[] = {BY_ORIGIN,         BY_NAME | BY_OUTPUT, BY_NAME,
                                  BY_OP | BY_OUTPUT, BY_OP | BY_INPUTS,   BY_OUTPUT};

typedef struct {
    uint64_t key;
    uint32_t rank, id; /* equal keys pair up in the order of their ranks */
} candidate;
typedef MT_LIST(candidate) candidates;

typedef struct {
    mt_arena *arena;
    const mt_graph *before, *after;
    mt_match match;
    candidates left, right;
    mt_id_list pending; /* scopes of `before` that are paired, but whose nodes are not yet */
} matcher;

static uint64_t mix(uint64_t key, const char *text)
{
    return (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) + mt_hash_text(text);
}

/* False if the node lacks what this round looks at. */
static bool key_of(const mt_graph *graph, const mt_node *node, unsigned by, uint64_t *key)
{
    const mt_value *output = mt_node_output(graph, node, 0);
    if (by & BY_ORIGIN) {
        *key = (uint64_t)(uintptr_t)node->origin;
        return node->origin != NULL;
    }
    *key = by & BY_NAME ? mix(0, node->name) : 0;
    if (by & BY_OP)
        *key = mix(mix(*key, node->domain), node->op);
    if (by & BY_OUTPUT)
        *key = mix(*key, output ? output->name : "");
    for (uint32_t i = 0; (by & BY_INPUTS) && i < node->input_count; i++)
        *key = mix(*key, node->inputs[i] ? mt_node_input(graph, node, i)->name : "");
    return (by != BY_NAME || *node->name) && (by != (BY_NAME | BY_OUTPUT) || *node->name) &&
           (!(by & BY_INPUTS) || node->input_count);
}

static int by_key(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static void pair(mt_pairs *pairs, uint32_t left, uint32_t right)
{
    pairs->forward[left] = right;
    pairs->back[right] = left;
}

static void pair_equal_keys(matcher *m, mt_pairs *pairs)
{
    if (!m->left.count || !m->right.count)
        return;
    qsort(m->left.items, m->left.count, sizeof(candidate), by_key);
    qsort(m->right.items, m->right.count, sizeof(candidate), by_key);
    for (size_t i = 0, j = 0; i < m->left.count && j < m->right.count;) {
        uint64_t a = m->left.items[i].key, b = m->right.items[j].key;
        if (a == b)
            pair(pairs, m->left.items[i].id, m->right.items[j].id);
        i += a <= b;
        j += a >= b;
    }
}

static void list_unpaired(matcher *m, const mt_graph *graph, mt_scope_id scope, const uint32_t *paired,
                          unsigned by, candidates *out)
{
    out->count = 0;
    MT_EACH_NODE_IN (node, graph, scope) {
        uint64_t key;
        if (!paired[node->id] && key_of(graph, node, by, &key))
            MT_PUSH(m->arena, *out, (candidate){key, (uint32_t)out->count, node->id});
    }
}

static void list_bodies(matcher *m, const mt_graph *graph, const mt_node *node, candidates *out)
{
    out->count = 0;
    for (uint32_t i = 0; i < node->body_count; i++)
        MT_PUSH(m->arena, *out,
                (candidate){mix(0, mt_graph_scope(graph, node->bodies[i])->name), i, node->bodies[i]});
}

static void list_functions(matcher *m, const mt_graph *graph, candidates *out)
{
    out->count = 0;
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind == MT_SCOPE_FUNCTION)
            MT_PUSH(m->arena, *out,
                    (candidate){mix(mix(mix(0, scope->domain), scope->name), scope->overload), scope->id,
                                scope->id});
}

static void pair_listed_scopes(matcher *m)
{
    pair_equal_keys(m, &m->match.scopes);
    for (size_t i = 0; i < m->left.count; i++)
        if (m->match.scopes.forward[m->left.items[i].id])
            MT_PUSH(m->arena, m->pending, m->left.items[i].id);
}

static void match_nodes(matcher *m, mt_scope_id left, mt_scope_id right)
{
    bool one_file = mt_graph_source(m->before) == mt_graph_source(m->after);
    for (size_t round = one_file ? 0 : 1; round < MT_COUNT(ROUNDS); round++) {
        list_unpaired(m, m->before, left, m->match.nodes.forward, ROUNDS[round], &m->left);
        list_unpaired(m, m->after, right, m->match.nodes.back, ROUNDS[round], &m->right);
        pair_equal_keys(m, &m->match.nodes);
    }
    MT_EACH_NODE_IN (node, m->before, left) {
        const mt_node *other = mt_graph_node(m->after, m->match.nodes.forward[node->id]);
        if (!other || !node->body_count)
            continue;
        list_bodies(m, m->before, node, &m->left);
        list_bodies(m, m->after, other, &m->right);
        pair_listed_scopes(m);
    }
}

static mt_pairs new_pairs(mt_arena *arena, uint32_t left_limit, uint32_t right_limit)
{
    return (mt_pairs){MT_NEW_ARRAY(arena, uint32_t, left_limit), MT_NEW_ARRAY(arena, uint32_t, right_limit)};
}

mt_match mt_match_graphs(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    mt_scratch scratch;
    matcher m = {.arena = mt_scratch_open(&scratch), .before = before, .after = after};
    m.match.nodes = new_pairs(arena, mt_graph_node_limit(before), mt_graph_node_limit(after));
    m.match.scopes = new_pairs(arena, mt_graph_scope_limit(before), mt_graph_scope_limit(after));
    pair(&m.match.scopes, MT_MAIN, MT_MAIN);
    MT_PUSH(m.arena, m.pending, MT_MAIN);
    list_functions(&m, before, &m.left);
    list_functions(&m, after, &m.right);
    pair_listed_scopes(&m);
    for (size_t i = 0; i < m.pending.count; i++) {
        mt_progress("Matching nodes", i, m.pending.count);
        match_nodes(&m, m.pending.items[i], m.match.scopes.forward[m.pending.items[i]]);
    }
    mt_scratch_close(&scratch);
    return m.match;
}
