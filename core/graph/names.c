/* The table of names. The file's own are in an array with open addressing, where one read from memory finds
 * nearly any. Namesakes, and the names that edits add, are in chains under a trie, which snapshots share. */
#include "core/base/text.h"
#include "core/graph/draft.h"
#include "core/graph/query.h"

#include <string.h>

typedef struct mt_name_slot {
    uint32_t hash, id; /* MT_NONE if it is free */
} slot;

typedef struct mt_name_entry {
    const struct mt_name_entry *next;
    uint32_t hash, id;
} entry;

/* Every value is entered under its name alone, as if in the main graph. One in another scope is also entered
 * under its name and scope, because thousands of bodies may use the same names. */
enum { NODE_NAMES = MT_NONE };
enum { FEWEST_SLOTS = 1 << 14, MOST_SLOTS = 1 << 25, MOST_PROBES = 16 };

void mt_draft_expect_names(mt_edit *edit, size_t names)
{
    uint32_t slots = FEWEST_SLOTS;
    while (slots < 2 * names && slots < MOST_SLOTS)
        slots *= 2;
    edit->draft->name_mask = slots - 1;
    edit->draft->first_names = MT_NEW_ARRAY(mt_edit_arena(edit), slot, slots);
}

static uint32_t key_of(uint64_t name_hash, mt_scope_id space)
{
    return (uint32_t)((name_hash + space * UINT64_C(0x632BE59BD9B4E019)) >> 32);
}

/* The key's slot, else a free one for it, else NULL. */
static slot *slot_of(const mt_graph *graph, uint32_t key)
{
    for (uint32_t probe = 0; probe < MOST_PROBES; probe++) {
        slot *tried = &graph->original->first_names[(key + probe) & graph->name_mask];
        if (!tried->id || tried->hash == key)
            return tried;
    }
    return NULL;
}

static void enter(mt_graph *draft, uint32_t key, uint32_t id)
{
    slot *place = draft->base ? NULL : slot_of(draft, key);
    if (place && !place->id) {
        *place = (slot){key, id};
        return;
    }
    entry *new = MT_NEW(&draft->arena, entry);
    *new = (entry){.hash = key, .id = id};
    new->next = mt_trie_set(&draft->names, &draft->arena, key & draft->name_mask, new);
}

void mt_draft_index_node(mt_edit *edit, const mt_node *node)
{
    if (*node->name)
        enter(edit->draft, key_of(mt_hash_text(node->name), NODE_NAMES), node->id);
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
    uint32_t last; /* the id in the array, to try after the chain; or MT_NONE */
} lookup;

static lookup look_up_hashed(const mt_graph *graph, const char *name, uint64_t hash, mt_scope_id space)
{
    uint32_t key = key_of(hash, space);
    const slot *first = slot_of(graph, key);
    const entry *chain = mt_trie_get(&graph->names, key & graph->name_mask);
    return (lookup){graph, name, space == NODE_NAMES, key, chain, first ? first->id : MT_NONE};
}

static lookup look_up(const mt_graph *graph, const char *name, mt_scope_id space)
{
    return look_up_hashed(graph, name, mt_hash_text(name), space);
}

static bool has_the_name(const lookup *search, uint32_t id)
{
    const mt_node *node = search->nodes ? mt_graph_node(search->graph, id) : NULL;
    const mt_value *value = search->nodes ? NULL : mt_graph_value(search->graph, id);
    return (node || value) && strcmp(node ? node->name : value->name, search->name) == 0;
}

/* MT_NONE at the end. A record that was renamed and renamed back comes twice. */
static uint32_t next_match(lookup *search)
{
    while (search->next) {
        const entry *candidate = search->next;
        search->next = candidate->next;
        if (candidate->hash == search->key && has_the_name(search, candidate->id))
            return candidate->id;
    }
    uint32_t last = search->last;
    search->last = MT_NONE;
    return last && has_the_name(search, last) ? last : MT_NONE;
}

static const mt_value *local_value(const mt_graph *graph, mt_scope_id scope, const char *name, uint64_t hash)
{
    lookup search = look_up_hashed(graph, name, hash, scope);
    for (mt_value_id id = next_match(&search); id; id = next_match(&search)) {
        const mt_value *value = mt_graph_value(graph, id);
        if (value->scope == scope && !value->is_duplicate)
            return value;
    }
    return NULL;
}

const mt_value *mt_graph_local_value(const mt_graph *graph, mt_scope_id scope, const char *name)
{
    return local_value(graph, scope, name, mt_hash_text(name));
}

const mt_value *mt_graph_resolve(const mt_graph *graph, mt_scope_id scope, const char *name)
{
    uint64_t hash = mt_hash_text(name);
    const mt_value *value = local_value(graph, scope, name, hash);
    while (!value && (scope = mt_graph_scope(graph, scope)->parent))
        value = local_value(graph, scope, name, hash);
    return value;
}

static void enter_value(mt_graph *draft, const mt_value *value, uint64_t hash)
{
    enter(draft, key_of(hash, MT_MAIN), value->id);
    if (value->scope != MT_MAIN && !value->is_duplicate)
        enter(draft, key_of(hash, value->scope), value->id);
}

void mt_draft_index_value(mt_edit *edit, const mt_value *value)
{
    enter_value(edit->draft, value, mt_hash_text(value->name));
}

void mt_draft_index_new_value(mt_edit *edit, mt_value *value)
{
    uint64_t hash = mt_hash_text(value->name);
    value->is_duplicate = local_value(edit->draft, value->scope, value->name, hash) != NULL;
    enter_value(edit->draft, value, hash);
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
