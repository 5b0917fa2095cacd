#include "core/graph/draft.h"

#include <stdlib.h>

const mt_graph *mt_graph_retain(const mt_graph *graph)
{
    ((mt_graph *)graph)->references++;
    return graph;
}

void mt_graph_release(const mt_graph *graph)
{
    mt_graph *held = (mt_graph *)graph;
    while (held && --held->references == 0) {
        mt_graph *base = (mt_graph *)held->base;
        mt_arena_free(&held->arena);
        free(held->numbers);
        free(held);
        held = base;
    }
}

static void release_graph(void *graph)
{
    mt_graph_release(graph);
}

const mt_graph *mt_graph_owned_by(mt_arena *arena, const mt_graph *graph)
{
    mt_arena_own(arena, release_graph, (void *)graph);
    return graph;
}

const mt_source *mt_graph_source(const mt_graph *graph)
{
    return graph->source;
}

const mt_graph *mt_graph_original(const mt_graph *graph)
{
    return graph->original;
}

int64_t mt_graph_ir_version(const mt_graph *graph)
{
    return graph->ir_version;
}

const mt_node *mt_graph_node(const mt_graph *graph, mt_node_id id)
{
    return mt_trie_get(&graph->nodes, id);
}

const mt_value *mt_graph_value(const mt_graph *graph, mt_value_id id)
{
    return mt_trie_get(&graph->values, id);
}

const mt_scope *mt_graph_scope(const mt_graph *graph, mt_scope_id id)
{
    return mt_trie_get(&graph->scopes, id);
}

uint32_t mt_graph_node_limit(const mt_graph *graph)
{
    return graph->node_limit;
}

uint32_t mt_graph_value_limit(const mt_graph *graph)
{
    return graph->value_limit;
}

uint32_t mt_graph_scope_limit(const mt_graph *graph)
{
    return graph->scope_limit;
}

uint32_t mt_graph_node_count(const mt_graph *graph)
{
    return graph->node_count;
}

static const void *next_item(const mt_trie *trie, uint32_t after, uint32_t limit)
{
    const void *item = NULL;
    while (!item && ++after < limit)
        item = mt_trie_get(trie, after);
    return item;
}

const mt_value *mt_graph_next_value(const mt_graph *graph, mt_value_id after)
{
    return next_item(&graph->values, after, graph->value_limit);
}

const mt_scope *mt_graph_next_scope(const mt_graph *graph, mt_scope_id after)
{
    return next_item(&graph->scopes, after, graph->scope_limit);
}

static const mt_node *first_in_roots_after(const mt_graph *graph, mt_scope_id after)
{
    const mt_scope *scope = mt_graph_next_scope(graph, after);
    while (scope && (scope->kind == MT_SCOPE_BODY || !scope->first))
        scope = mt_graph_next_scope(graph, scope->id);
    return scope ? mt_graph_node(graph, scope->first) : NULL;
}

static const mt_node *first_in_bodies(const mt_graph *graph, const mt_node *node, uint32_t from)
{
    const mt_node *first = NULL;
    for (uint32_t i = from; !first && i < node->body_count; i++)
        first = mt_graph_node(graph, mt_graph_scope(graph, node->bodies[i])->first);
    return first;
}

const mt_node *mt_graph_next_node(const mt_graph *graph, const mt_node *node)
{
    if (!node)
        return first_in_roots_after(graph, MT_NONE);
    const mt_node *inner = first_in_bodies(graph, node, 0);
    while (!inner && !node->next) {
        const mt_scope *ended = mt_graph_scope(graph, node->scope);
        if (!ended->owner)
            return first_in_roots_after(graph, ended->id);
        node = mt_graph_node(graph, ended->owner);
        inner = first_in_bodies(graph, node, ended->index + 1);
    }
    return inner ? inner : mt_graph_node(graph, node->next);
}

static int compare_ids(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

void mt_ids_sort_unique(mt_id_list *ids)
{
    if (ids->count < 2)
        return;
    qsort(ids->items, ids->count, sizeof *ids->items, compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < ids->count; i++)
        if (ids->items[i] != ids->items[kept - 1])
            ids->items[kept++] = ids->items[i];
    ids->count = kept;
}

bool mt_ids_contain(const mt_id_list *rising, uint32_t id)
{
    return rising->count && bsearch(&id, rising->items, rising->count, sizeof id, compare_ids);
}
