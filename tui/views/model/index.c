#include "tui/views/model/index.h"

#include "core/graph/changes.h"
#include "core/graph/query.h"
#include "core/onnx/metadata.h"
#include "tui/views/model/names.h"

#include <string.h>

enum { DEEPEST_GROUP = 16, LONGEST_SHAPE = 16, FARTHEST_NEIGHBOUR = 16 };

static uint32_t *group_slot(const mt_indexes *indexes, const char *path, size_t length)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash * 31 + (unsigned char)path[i];
    for (size_t at = hash * 0x9e3779b97f4a7c15u >> 32;; at++) {
        uint32_t *slot = &indexes->slots[at & (indexes->slot_count - 1)];
        const mt_group *group = &indexes->groups.items[*slot];
        if (!*slot || (group->length == length && memcmp(group->path, path, length) == 0))
            return slot;
    }
}

static void make_room_for_groups(mt_indexes *indexes)
{
    if (!indexes->groups.count)
        MT_PUSH(&indexes->arena, indexes->groups, (mt_group){.path = ""});
    if (2 * (indexes->groups.count + DEEPEST_GROUP) < indexes->slot_count)
        return;
    size_t count = indexes->slot_count ? 4 * indexes->slot_count : 256;
    indexes->slots = MT_NEW_ARRAY(&indexes->arena, uint32_t, count);
    indexes->slot_count = count;
    for (uint32_t id = 1; id < indexes->groups.count; id++)
        *group_slot(indexes, indexes->groups.items[id].path, indexes->groups.items[id].length) = id;
}

static uint32_t group_of(mt_indexes *indexes, const char *name)
{
    const char *last = strrchr(name, '/');
    if (!last || last == name)
        return 0;
    make_room_for_groups(indexes);
    uint32_t group = *group_slot(indexes, name, (size_t)(last + 1 - name));
    if (group)
        return group;
    const char *slash = name;
    for (uint32_t depth = 1; depth <= DEEPEST_GROUP && (slash = strchr(slash + 1, '/')); depth++) {
        size_t length = (size_t)(slash + 1 - name);
        uint32_t *slot = group_slot(indexes, name, length);
        if (!*slot) {
            const char *path = mt_arena_strndup(&indexes->arena, name, length);
            MT_PUSH(&indexes->arena, indexes->groups, (mt_group){path, (uint32_t)length, group, depth});
            *slot = (uint32_t)indexes->groups.count - 1;
        }
        group = *slot;
    }
    return group;
}

/* A node that a pass put in names no module. It joins the one before it, so that it splits no fold. */
static uint32_t node_group(mt_indexes *indexes, const mt_graph *graph, const mt_node *node)
{
    const char *name = mt_display_name(graph, node);
    if (strchr(name, '/'))
        return group_of(indexes, name);
    char module[MT_MODULE_PATH_SIZE];
    for (int steps = 0; node && steps <= (indexes->has_modules ? FARTHEST_NEIGHBOUR : 0); steps++) {
        if (mt_node_module(node, module)) {
            indexes->has_modules = true;
            return group_of(indexes, module);
        }
        node = mt_graph_node(graph, node->previous);
    }
    return 0;
}

static bool could_be_shape(const mt_value *value)
{
    mt_dtype dtype = mt_value_dtype(value);
    if (dtype != MT_I64 && dtype != MT_I32 && dtype != MT_BOOL)
        return false;
    const mt_type *type = value->type;
    if (value->is_input && !value->is_initializer)
        return false;
    return type->elements || type->rank == 0 ||
           (type->rank == 1 && !type->dims[0].name && type->dims[0].size <= LONGEST_SHAPE);
}

static bool is_plumbing(const mt_graph *graph, const mt_node *node, const mt_value *result)
{
    if (!result || result->output_count || node->body_count || node->callee)
        return false;
    if (result->tensor)
        return true;
    const mt_value *first = mt_node_input(graph, node, 0);
    if (first && first->tensor && mt_node_is(node, "Identity"))
        return true;
    if (!could_be_shape(result))
        return false;
    if (mt_node_is_any(node, "Shape Size"))
        return true;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] && !could_be_shape(mt_node_input(graph, node, slot)))
            return false;
    return true;
}

static void describe_node(mt_indexes *indexes, mt_index *index, const mt_graph *graph, mt_node_id id)
{
    const mt_node *node = mt_graph_node(graph, id);
    if (!node) {
        if (id < index->limit)
            index->entries[id] = (mt_entry){0};
        return;
    }
    const mt_value *result = mt_node_output(graph, node, 0);
    uint64_t bytes = 0;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (input && input->tensor && node->use_index[slot] == 0)
            bytes += mt_tensor_bytes(input->tensor);
    }
    index->entries[id] = (mt_entry){
        .next = node->next,
        .group = node_group(indexes, graph, node),
        .weight_bytes = (float)bytes,
        .dtype = (uint8_t)(result ? mt_type_leaf(result->type) : MT_UNKNOWN),
        .present = true,
        .has_bodies = node->body_count > 0,
        .plumbing = is_plumbing(graph, node, result),
    };
}

static void describe_changes(mt_indexes *indexes, mt_index *index, const mt_index *from,
                             const mt_graph *graph)
{
    size_t shared = from->limit < index->limit ? from->limit : index->limit;
    memcpy(index->entries, from->entries, shared * sizeof(mt_entry));
    memset(index->entries + shared, 0, (index->limit - shared) * sizeof(mt_entry));

    mt_scratch scratch;
    mt_changes changes = mt_graph_changes(mt_scratch_open(&scratch), from->graph, graph);
    for (size_t i = 0; i < changes.nodes.count; i++)
        describe_node(indexes, index, graph, changes.nodes.items[i]);
    for (size_t i = 0; i < changes.values.count; i++) {
        const mt_value *value = mt_graph_value(graph, changes.values.items[i]);
        if (value && value->producer)
            describe_node(indexes, index, graph, value->producer);
        if (value && value->tensor && value->use_count)
            describe_node(indexes, index, graph, value->uses[0].node);
    }
    mt_scratch_close(&scratch);
    index->census = mt_census_update(from->census, from->graph, graph);
}

/* Recurses on the nesting of bodies, which the reader limits. */
static void number_scope(mt_index *index, const mt_graph *graph, mt_scope_id scope)
{
    for (mt_node_id id = mt_graph_scope(graph, scope)->first; id; id = index->entries[id].next) {
        index->numbers[id] = index->count;
        index->nodes[index->count++] = id;
        if (!index->entries[id].has_bodies)
            continue;
        const mt_node *node = mt_graph_node(graph, id);
        for (size_t i = 0; i < node->body_count; i++)
            number_scope(index, graph, node->bodies[i]);
    }
}

/* A slot keeps its memory from one snapshot to the next: fresh pages would cost more than filling them. */
static void empty_slot(mt_index *index, uint32_t limit)
{
    mt_graph_release(index->graph);
    index->graph = NULL;
    index->used_at = 0;
    if (index->capacity < limit) {
        index->capacity = 0;
        mt_arena_free(&index->arena);
        uint32_t capacity = limit + limit / 8 + 64;
        index->entries = MT_NEW_ARRAY(&index->arena, mt_entry, capacity);
        index->numbers = MT_NEW_ARRAY(&index->arena, uint32_t, capacity);
        index->nodes = MT_NEW_ARRAY(&index->arena, mt_node_id, capacity);
        index->capacity = capacity;
    }
    index->limit = limit;
    index->count = 0;
}

const mt_index *mt_index_of(mt_indexes *indexes, const mt_graph *graph)
{
    mt_index *oldest = indexes->recent, *newest = indexes->recent;
    for (mt_index *index = indexes->recent; index < indexes->recent + MT_COUNT(indexes->recent); index++) {
        if (index->graph == graph) {
            index->used_at = ++indexes->clock;
            return index;
        }
        oldest = index->used_at < oldest->used_at ? index : oldest;
        newest = index->used_at > newest->used_at ? index : newest;
    }

    mt_index *index = oldest;
    make_room_for_groups(indexes);
    empty_slot(index, mt_graph_node_limit(graph));
    if (newest->graph) {
        describe_changes(indexes, index, newest, graph);
    } else {
        for (mt_node_id id = 0; id < index->limit; id++)
            describe_node(indexes, index, graph, id);
        index->census = mt_census_take(graph);
    }
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind != MT_SCOPE_BODY)
            number_scope(index, graph, scope->id);
    index->graph = mt_graph_retain(graph);
    index->used_at = ++indexes->clock;
    return index;
}

void mt_indexes_free(mt_indexes *indexes)
{
    for (size_t i = 0; i < MT_COUNT(indexes->recent); i++) {
        mt_graph_release(indexes->recent[i].graph);
        mt_arena_free(&indexes->recent[i].arena);
    }
    mt_arena_free(&indexes->arena);
    *indexes = (mt_indexes){0};
}
