/* An edit's life, and the copying of records on first write. */
#include "core/graph/draft.h"

#include <assert.h>

enum { MOST_IDS = 1 << 30 };

/* Positions leave room between neighbours, so that adding a node seldom renumbers another. */
#define POSITION_GAP (UINT64_C(1) << 32)
#define INSERTION_STEP (UINT64_C(1) << 16)

static void drop_draft(void *edit)
{
    mt_graph_release(((mt_edit *)edit)->draft);
}

static mt_edit *new_edit(mt_arena *owner)
{
    mt_edit *edit = MT_NEW(owner, mt_edit);
    mt_arena_own(owner, drop_draft, edit);
    edit->owner = owner;
    edit->draft = mt_calloc(1, sizeof *edit->draft);
    edit->draft->references = 1;
    return edit;
}

mt_edit *mt_edit_begin_empty(mt_arena *owner)
{
    mt_edit *edit = new_edit(owner);
    mt_graph *draft = edit->draft;
    draft->original = draft;
    draft->node_limit = draft->value_limit = draft->scope_limit = 1;
    return edit;
}

mt_edit *mt_edit_begin(mt_arena *owner, const mt_graph *base)
{
    mt_edit *edit = new_edit(owner);
    mt_graph *draft = edit->draft;
    draft->base = mt_graph_retain(base);
    draft->original = base->original;
    draft->source = base->source;
    draft->ir_version = base->ir_version;
    draft->nodes = base->nodes;
    draft->values = base->values;
    draft->scopes = base->scopes;
    draft->names = base->names;
    draft->name_mask = base->name_mask;
    draft->node_limit = base->node_limit;
    draft->value_limit = base->value_limit;
    draft->scope_limit = base->scope_limit;
    draft->node_count = base->node_count;
    return edit;
}

const mt_graph *mt_edit_finish(mt_edit *edit)
{
    const mt_graph *draft = edit->draft, *base = draft->base;
    if (base && draft->nodes.root == base->nodes.root && draft->values.root == base->values.root &&
        draft->scopes.root == base->scopes.root && draft->ir_version == base->ir_version)
        return mt_graph_retain(base); /* the draft goes with the edit's owner */
    edit->draft->finished = true;
    edit->draft = NULL;
    return draft;
}

const mt_graph *mt_edit_base(const mt_edit *edit)
{
    return edit->draft->base;
}

const mt_graph *mt_edit_draft(const mt_edit *edit)
{
    return edit->draft;
}

mt_arena *mt_edit_arena(mt_edit *edit)
{
    return &edit->draft->arena;
}

/* *copied says whether it is new, and so still shares its arrays with the base. */
static void *own_record(mt_edit *edit, mt_trie *table, uint32_t id, size_t size, bool *copied)
{
    mt_arena *arena = mt_edit_arena(edit);
    void *record = mt_trie_get_own(table, arena, id);
    *copied = !record;
    if (!record) {
        const void *shared = mt_trie_get(table, id);
        assert(shared);
        record = mt_arena_copy(arena, shared, 1, size);
        mt_trie_set(table, arena, id, record);
    }
    return record;
}

mt_node *mt_draft_node(mt_edit *edit, mt_node_id id)
{
    bool copied = false;
    mt_node *node = own_record(edit, &edit->draft->nodes, id, sizeof *node, &copied);
    if (copied) {
        mt_arena *arena = mt_edit_arena(edit);
        node->inputs = mt_arena_copy(arena, node->inputs, node->input_count, sizeof(uint32_t));
        node->use_index = mt_arena_copy(arena, node->use_index, node->input_count, sizeof(uint32_t));
        node->outputs = mt_arena_copy(arena, node->outputs, node->output_count, sizeof(uint32_t));
    }
    return node;
}

/* A capacity of 0 marks an array that is still the base's. These can be long, so they are copied only when
 * they are about to change. */
mt_value *mt_draft_value(mt_edit *edit, mt_value_id id)
{
    bool copied = false;
    mt_value *value = own_record(edit, &edit->draft->values, id, sizeof *value, &copied);
    if (copied)
        value->use_capacity = 0;
    return value;
}

mt_scope *mt_draft_scope(mt_edit *edit, mt_scope_id id)
{
    bool copied = false;
    mt_scope *scope = own_record(edit, &edit->draft->scopes, id, sizeof *scope, &copied);
    if (copied)
        scope->input_capacity = scope->output_capacity = 0;
    return scope;
}

static void *new_record(mt_edit *edit, mt_trie *table, uint32_t *limit, size_t size)
{
    if (*limit == MOST_IDS)
        mt_unwind(MT_ERR_MEMORY);
    void *record = mt_arena_alloc(mt_edit_arena(edit), 1, size);
    mt_trie_set(table, mt_edit_arena(edit), (*limit)++, record);
    return record;
}

mt_node *mt_draft_new_node(mt_edit *edit, mt_place place, const char *name)
{
    mt_graph *draft = edit->draft;
    mt_node *node = new_record(edit, &draft->nodes, &draft->node_limit, sizeof *node);
    *node = (mt_node){.id = draft->node_limit - 1, .name = name, .op = "", .domain = ""};
    draft->node_count++;
    mt_draft_link(edit, node, place);
    mt_draft_index_node(edit, node);
    return node;
}

mt_value *mt_draft_new_value(mt_edit *edit, mt_scope_id scope, const char *name)
{
    mt_graph *draft = edit->draft;
    mt_value *value = new_record(edit, &draft->values, &draft->value_limit, sizeof *value);
    *value = (mt_value){.id = draft->value_limit - 1, .scope = scope, .name = name};
    mt_draft_index_new_value(edit, value);
    if (scope != MT_MAIN) {
        mt_scope *home = mt_draft_scope(edit, scope);
        home->members = mt_arena_copy(&draft->arena, &(struct mt_member){home->members, value->id}, 1,
                                      sizeof *home->members);
    }
    return value;
}

mt_scope *mt_draft_new_scope(mt_edit *edit, mt_scope_kind kind, mt_scope_id parent)
{
    mt_graph *draft = edit->draft;
    mt_scope *scope = new_record(edit, &draft->scopes, &draft->scope_limit, sizeof *scope);
    *scope = (mt_scope){.id = draft->scope_limit - 1, .kind = kind, .parent = parent, .name = ""};
    scope->domain = scope->overload = "";
    scope->root = parent ? mt_graph_scope(draft, parent)->root : scope->id;
    return scope;
}

/* Spreads out the nodes from `node` on, taking the first N whose span exceeds N squared (Dietz and Sleator's
 * rule), so that insertions at one spot cost O(log n) each in the long run. */
static void spread_positions(mt_edit *edit, const mt_node *node, uint64_t low)
{
    uint64_t count = 1;
    const mt_node *bound = mt_graph_node(edit->draft, node->next);
    for (; bound && bound->position - low <= 4 * (count + 1) * (count + 1); count++)
        bound = mt_graph_node(edit->draft, bound->next);
    uint64_t step = bound ? (bound->position - low) / (count + 1) : POSITION_GAP;
    for (mt_node_id id = node->id; count; count--) {
        mt_node *moved = mt_draft_node(edit, id);
        moved->position = low += step;
        id = moved->next;
    }
}

void mt_draft_link(mt_edit *edit, mt_node *node, mt_place place)
{
    mt_scope *scope = mt_draft_scope(edit, place.scope);
    mt_node *next = place.before ? mt_draft_node(edit, place.before) : NULL;
    assert(!next || next->scope == place.scope);
    mt_node_id *backward = next ? &next->previous : &scope->last;
    mt_node *previous = *backward ? mt_draft_node(edit, *backward) : NULL;
    node->scope = place.scope;
    node->previous = *backward;
    node->next = place.before;
    *backward = *(previous ? &previous->next : &scope->first) = node->id;
    scope->node_count++;

    uint64_t low = previous ? previous->position : 0, half = next ? (next->position - low) / 2 : 0;
    if (half)
        node->position = low + (half < INSERTION_STEP ? half : INSERTION_STEP);
    else
        spread_positions(edit, node, low);
}

void mt_draft_unlink(mt_edit *edit, mt_node *node)
{
    mt_scope *scope = mt_draft_scope(edit, node->scope);
    *(node->previous ? &mt_draft_node(edit, node->previous)->next : &scope->first) = node->next;
    *(node->next ? &mt_draft_node(edit, node->next)->previous : &scope->last) = node->previous;
    scope->node_count--;
}

mt_place mt_edit_before(const mt_edit *edit, mt_node_id node)
{
    return (mt_place){mt_graph_node(edit->draft, node)->scope, node};
}

mt_place mt_edit_after(const mt_edit *edit, mt_node_id node)
{
    const mt_node *anchor = mt_graph_node(edit->draft, node);
    return (mt_place){anchor->scope, anchor->next};
}

mt_place mt_edit_top(const mt_edit *edit, mt_scope_id scope)
{
    return (mt_place){scope, mt_graph_scope(edit->draft, scope)->first};
}

mt_place mt_edit_after_value(const mt_edit *edit, mt_value_id value)
{
    const mt_value *anchor = mt_graph_value(edit->draft, value);
    return anchor->producer ? mt_edit_after(edit, anchor->producer) : mt_edit_top(edit, anchor->scope);
}
