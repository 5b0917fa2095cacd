/* The table of names: a hash table with chains. The file's own buckets are an array. Those that an edit
 * changes go into a trie, so that snapshots share the table too. */
#include "core/base/text.h"
#include "core/graph/draft.h"
#include "core/graph/query.h"

#include <string.h>

typedef struct mt_name_entry {
    const struct mt_name_entry *next;
    uint32_t hash, id;
} entry;

/* Every value is entered under its name alone, as if in the main graph. One in another scope is also entered
 * under its name and scope, because thousands of bodies may use the same names. */
enum { NODE_NAMES = MT_NONE };

static uint32_t key_of(uint64_t name_hash, mt_scope_id space)
{
    return (uint32_t)((name_hash + space * UINT64_C(0x632BE59BD9B4E019)) >> 32);
}

static const entry *bucket_of(const mt_graph *graph, uint32_t key)
{
    const entry *changed = mt_trie_get(&graph->names, key & graph->name_mask);
    return changed ? changed : graph->original->first_names[key & graph->name_mask];
}

static void enter(mt_graph *draft, uint32_t key, uint32_t id)
{
    entry *new = MT_NEW(&draft->arena, entry);
    *new = (entry){.next = bucket_of(draft, key), .hash = key, .id = id};
    if (draft->base)
        mt_trie_set(&draft->names, &draft->arena, key & draft->name_mask, new);
    else
        draft->first_names[key & draft->name_mask] = new;
}

void mt_draft_index_node(mt_edit *edit, const mt_node *node)
{
    if (*node->name)
        enter(edit->draft, key_of(mt_hash_text(node->name), NODE_NAMES), node->id);
}

void mt_draft_index_value(mt_edit *edit, const mt_value *value)
{
    uint64_t hash = mt_hash_text(value->name);
    enter(edit->draft, key_of(hash, MT_MAIN), value->id);
    if (value->scope != MT_MAIN && !value->is_duplicate)
        enter(edit->draft, key_of(hash, value->scope), value->id);
}

void mt_draft_prefetch_name(const mt_edit *edit, const char *name, bool of_node)
{
    uint32_t key = key_of(mt_hash_text(name), of_node ? NODE_NAMES : MT_MAIN);
    __builtin_prefetch(&edit->draft->first_names[key & edit->draft->name_mask]);
}

typedef struct {
    const mt_graph *graph;
    const char *name;
    bool nodes;
    uint32_t key;
    const entry *next;
} lookup;

static lookup look_up(const mt_graph *graph, const char *name, mt_scope_id space)
{
    uint32_t key = key_of(mt_hash_text(name), space);
    return (lookup){graph, name, space == NODE_NAMES, key, bucket_of(graph, key)};
}

static const char *present_name(const lookup *search, uint32_t id)
{
    const mt_node *node = search->nodes ? mt_graph_node(search->graph, id) : NULL;
    const mt_value *value = search->nodes ? NULL : mt_graph_value(search->graph, id);
    return node ? node->name : value ? value->name : NULL;
}

/* MT_NONE at the end. A record that was renamed and renamed back comes twice. */
static uint32_t next_match(lookup *search)
{
    while (search->next) {
        const entry *candidate = search->next;
        search->next = candidate->next;
        const char *name = candidate->hash == search->key ? present_name(search, candidate->id) : NULL;
        if (name && strcmp(name, search->name) == 0)
            return candidate->id;
    }
    return MT_NONE;
}

const mt_value *mt_graph_local_value(const mt_graph *graph, mt_scope_id scope, const char *name)
{
    lookup search = look_up(graph, name, scope);
    for (mt_value_id id = next_match(&search); id; id = next_match(&search)) {
        const mt_value *value = mt_graph_value(graph, id);
        if (value->scope == scope && !value->is_duplicate)
            return value;
    }
    return NULL;
}

const mt_value *mt_graph_resolve(const mt_graph *graph, mt_scope_id scope, const char *name)
{
    const mt_value *value = mt_graph_local_value(graph, scope, name);
    while (!value && (scope = mt_graph_scope(graph, scope)->parent))
        value = mt_graph_local_value(graph, scope, name);
    return value;
}

static mt_id_list all_matches(mt_arena *arena, lookup search)
{
    mt_id_list ids = {0};
    for (uint32_t id = next_match(&search); id; id = next_match(&search))
        MT_PUSH(arena, ids, id);
    mt_ids_sort_unique(&ids);
    return ids;
}

mt_id_list mt_graph_values_named(mt_arena *arena, const mt_graph *graph, const char *name)
{
    return all_matches(arena, look_up(graph, name, MT_MAIN));
}

mt_id_list mt_graph_nodes_named(mt_arena *arena, const mt_graph *graph, const char *name)
{
    return all_matches(arena, look_up(graph, name, NODE_NAMES));
}

static unsigned count_to_two(lookup search)
{
    uint32_t first = next_match(&search), other = first;
    while (other && other == first)
        other = next_match(&search);
    return (first != MT_NONE) + (other != MT_NONE);
}

unsigned mt_graph_value_namesakes(const mt_graph *graph, const char *name)
{
    return count_to_two(look_up(graph, name, MT_MAIN));
}

unsigned mt_graph_node_namesakes(const mt_graph *graph, const char *name)
{
    return count_to_two(look_up(graph, name, NODE_NAMES));
}

/* Small numbers read best, but trying them all for a hint that is used often would be quadratic. After a few
 * it goes on from `unused`, a number that no earlier call had. */
static const char *fresh_name(mt_graph *draft, const char *hint, mt_scope_id space, uint32_t unused)
{
    enum { SMALL_NUMBERS = 5 };
    const char *name = mt_arena_strdup(&draft->arena, *hint ? hint : "_");
    for (uint32_t number = 2;; number += number == SMALL_NUMBERS ? unused : 1) {
        lookup search = look_up(draft, name, space);
        if (!next_match(&search))
            return name;
        name = mt_arena_printf(&draft->arena, "%s_%u", hint, number);
    }
}

const char *mt_edit_fresh_name(mt_edit *edit, const char *hint)
{
    return fresh_name(edit->draft, hint, MT_MAIN, edit->draft->value_limit);
}

const char *mt_draft_fresh_node_name(mt_edit *edit, const char *hint)
{
    return fresh_name(edit->draft, hint, NODE_NAMES, edit->draft->node_limit);
}
