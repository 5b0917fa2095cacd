/* Inference after an edit. Each scope has a heap of the nodes that wait for a visit, by position; a node
 * whose results change adds its readers. In a sorted scope these always lie ahead, so each is visited once
 * and there can be no cycle. Anything out of order, and any change to opsets or functions, ends this
 * shortcut. */
#include "core/infer/walk.h"

#include "core/graph/changes.h"

#include <string.h>

/* When more than this share of the nodes has changed, or half of the values, walking all is cheaper than
 * keeping heaps. */
enum { LARGE_SHARE = 4, ALWAYS_SMALL = 256 };

typedef enum { UNSEEN, WAITING, VISITED } node_state;

typedef struct {
    uint64_t position;
    mt_node_id node;
} entry;
typedef MT_LIST(entry) heap;

struct mt_pending {
    mt_id_table states, heaps;
    mt_id_table returners; /* by value: the nodes with a body that takes it from outside as an output */
    bool has_returners;
    bool failed;
};

static void heap_push(mt_arena *arena, heap *waiting, entry added)
{
    MT_PUSH(arena, *waiting, added);
    size_t at = waiting->count - 1;
    for (; at && waiting->items[(at - 1) / 2].position > added.position; at = (at - 1) / 2)
        waiting->items[at] = waiting->items[(at - 1) / 2];
    waiting->items[at] = added;
}

static mt_node_id heap_pop(heap *waiting)
{
    entry *items = waiting->items, first = items[0], last = items[--waiting->count];
    size_t at = 0;
    for (size_t child = 1; child < waiting->count; at = child, child = 2 * at + 1) {
        child += child + 1 < waiting->count && items[child + 1].position < items[child].position;
        if (last.position <= items[child].position)
            break;
        items[at] = items[child];
    }
    items[at] = last;
    return first.node;
}

static node_state *state_of(mt_walk *walk, mt_node_id node)
{
    return mt_id_table_at(&walk->pending->states, node);
}

static bool needs_full_walk(const mt_scope *scope)
{
    return scope->unsorted || scope->root != MT_MAIN;
}

/* A body is reached through its owner, so that waits too. */
static void add_node(mt_walk *walk, mt_node_id id)
{
    struct mt_pending *pending = walk->pending;
    for (const mt_node *node = mt_graph_node(walk->graph, id); node;) {
        const mt_scope *scope = mt_graph_scope(walk->graph, node->scope);
        node_state *state = state_of(walk, node->id);
        pending->failed |= *state == VISITED || needs_full_walk(scope);
        if (*state != UNSEEN)
            return;
        *state = WAITING;
        heap_push(walk->scratch, mt_id_table_at(&pending->heaps, node->scope),
                  (entry){node->position, node->id});
        node = mt_graph_node(walk->graph, scope->owner);
    }
}

/* No use records these, so they are looked for, once, when an output first changes. */
static const mt_id_list *returners_of(mt_walk *walk, const mt_value *value)
{
    struct mt_pending *pending = walk->pending;
    if (!value->output_count)
        return NULL;
    for (const mt_scope *scope = mt_graph_next_scope(walk->graph, MT_MAIN); scope && !pending->has_returners;
         scope = mt_graph_next_scope(walk->graph, scope->id)) {
        for (size_t i = 0; i < scope->output_count; i++) {
            const mt_value *output = mt_graph_value(walk->graph, scope->outputs[i].value);
            if (!output || output->scope == scope->id)
                continue;
            mt_id_list *owners = mt_id_table_at(&pending->returners, output->id);
            MT_PUSH(walk->scratch, *owners, scope->owner);
        }
    }
    pending->has_returners = true;
    return mt_id_table_find(&pending->returners, value->id);
}

void mt_pending_add_readers(mt_walk *walk, const mt_value *value)
{
    for (size_t i = 0; i < value->use_count; i++)
        add_node(walk, value->uses[i].node);
    const mt_id_list *returners = returners_of(walk, value);
    for (size_t i = 0; returners && i < returners->count; i++)
        add_node(walk, returners->items[i]);
    if (value->output_count)
        add_node(walk, mt_graph_scope(walk->graph, value->scope)->owner);
}

static bool is_made_before(const mt_graph *graph, mt_value_id value, const mt_node *reader)
{
    const mt_node *producer = mt_value_producer(graph, mt_graph_value(graph, value));
    const mt_node *holder = producer ? mt_node_ancestor_in(graph, reader, producer->scope) : NULL;
    return !holder || producer->position < holder->position;
}

static bool reads_in_order(mt_walk *walk, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (!is_made_before(walk->graph, node->inputs[slot], node))
            return false;
    return true;
}

void mt_pending_visit_scope(mt_walk *walk, mt_scope_id scope)
{
    heap *waiting = mt_id_table_find(&walk->pending->heaps, scope);
    while (waiting && waiting->count && !walk->pending->failed) {
        const mt_node *node = mt_graph_node(walk->graph, heap_pop(waiting));
        if (!reads_in_order(walk, node)) {
            walk->pending->failed = true;
            return;
        }
        mt_walk_node(walk, node, false);
        *state_of(walk, node->id) = VISITED;
    }
}

static bool same_opsets(const mt_scope *a, const mt_scope *b)
{
    bool same = a->opset_count == b->opset_count;
    for (size_t i = 0; same && i < a->opset_count; i++)
        same = a->opsets[i].version == b->opsets[i].version &&
               strcmp(a->opsets[i].domain, b->opsets[i].domain) == 0;
    return same;
}

static void seed_scope(mt_walk *walk, mt_scope_id id)
{
    const mt_scope *scope = mt_graph_scope(walk->graph, id), *old = mt_graph_scope(walk->base, id);
    const mt_scope *either = scope ? scope : old;
    if (either && (needs_full_walk(either) || (scope && old && !same_opsets(scope, old))))
        walk->pending->failed = true;
    const mt_node *owner = scope ? mt_graph_node(walk->graph, scope->owner) : NULL;
    for (size_t i = 0; owner && i < scope->output_count; i++)
        walk->pending->failed |= !is_made_before(walk->graph, scope->outputs[i].value, owner);
    if (owner)
        add_node(walk, owner->id);
}

/* Its readers are visited, which checks their order. */
static void seed_moved_node(mt_walk *walk, const mt_node *node)
{
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] != MT_NONE)
            mt_pending_add_readers(walk, mt_graph_value(walk->graph, node->outputs[slot]));
    mt_id_list captures = {0};
    if (node->body_count)
        mt_node_captures(walk->scratch, walk->graph, node, &captures);
    for (size_t i = 0; i < captures.count; i++)
        walk->pending->failed |= !is_made_before(walk->graph, captures.items[i], node);
}

static void seed_node(mt_walk *walk, mt_node_id id)
{
    const mt_node *node = mt_graph_node(walk->graph, id), *old = mt_graph_node(walk->base, id);
    walk->calls.changed |= old && old->callee && (!node || node->callee != old->callee);
    add_node(walk, id);
    if (node && (!old || old->position != node->position))
        seed_moved_node(walk, node);
}

static void seed_value(mt_walk *walk, mt_value_id id)
{
    const mt_value *value = mt_graph_value(walk->graph, id), *old = mt_graph_value(walk->base, id);
    if (!value)
        return;
    const mt_scope *scope = mt_graph_scope(walk->graph, value->scope);
    if (!scope || scope->root != MT_MAIN) {
        walk->pending->failed = true;
        return;
    }
    if (!old || old->tensor != value->tensor || old->producer != value->producer ||
        old->name != value->name || old->is_input != value->is_input ||
        !mt_type_equal(old->type, value->type))
        mt_pending_add_readers(walk, value);

    if (value->producer != MT_NONE)
        add_node(walk, value->producer);
    else if (value->is_input && !value->tensor && scope->owner != MT_NONE)
        add_node(walk, scope->owner);
    else
        mt_settle_source(walk, value);
}

/* What a function holds depends on all its calls, not only on those that changed. */
static void update_functions(mt_walk *walk)
{
    mt_calls_revisit_all(walk);
    mt_calls_finish(walk);
}

bool mt_pending_run(mt_walk *walk)
{
    if (mt_graph_ir_version(walk->graph) != mt_graph_ir_version(walk->base))
        return false;
    mt_changes changes = mt_graph_changes(walk->scratch, walk->base, walk->graph);
    if (changes.nodes.count > ALWAYS_SMALL + mt_graph_node_count(walk->graph) / LARGE_SHARE ||
        changes.values.count > ALWAYS_SMALL + mt_graph_value_limit(walk->graph) / 2)
        return false;

    struct mt_pending pending = {
        .states = mt_id_table_new(walk->scratch, mt_graph_node_limit(walk->graph), sizeof(node_state)),
        .heaps = mt_id_table_new(walk->scratch, mt_graph_scope_limit(walk->graph), sizeof(heap)),
        .returners = mt_id_table_new(walk->scratch, mt_graph_value_limit(walk->graph), sizeof(mt_id_list)),
    };
    walk->pending = &pending;
    for (size_t i = 0; i < changes.scopes.count; i++)
        seed_scope(walk, changes.scopes.items[i]);
    for (size_t i = 0; i < changes.nodes.count && !pending.failed; i++)
        seed_node(walk, changes.nodes.items[i]);
    for (size_t i = 0; i < changes.values.count && !pending.failed; i++)
        seed_value(walk, changes.values.items[i]);
    mt_walk_scope(walk, MT_MAIN);
    walk->pending = NULL;

    if (!pending.failed && walk->calls.changed)
        update_functions(walk);
    return !pending.failed;
}
