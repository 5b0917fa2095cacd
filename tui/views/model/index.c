#include "tui/views/model/index.h"

#include "core/graph/changes.h"
#include "core/graph/query.h"
#include "core/onnx/metadata.h"
#include "core/ops/traits.h"
#include "tui/views/model/names.h"
#include "tui/views/model/quantisers.h"

#include <string.h>

enum {
    DEEPEST_GROUP = 16,
    LONGEST_SHAPE = 16,
    FARTHEST_NEIGHBOUR = 16,
    LONGEST_CONVERSION = 5,
    SMALL_EDIT = 4096
};

static uint32_t *group_slot(const mt_indexes *indexes, const char *path, size_t length)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash * 31 + (unsigned char)path[i];
    for (size_t at = hash * 0x9e3779b97f4a7c15u >> 32;; at++) {
        uint32_t *slot = &indexes->slots[at & (indexes->slot_count - 1)];
        const mt_module *group = &indexes->groups.items[*slot];
        if (!*slot || (group->length == length && memcmp(group->path, path, length) == 0))
            return slot;
    }
}

static void make_room_for_groups(mt_indexes *indexes)
{
    if (!indexes->groups.count)
        MT_PUSH(&indexes->arena, indexes->groups, (mt_module){.path = ""});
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
            MT_PUSH(&indexes->arena, indexes->groups, (mt_module){path, (uint32_t)length, group, depth});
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

static bool converts(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "Cast") || mt_may_be_quantiser(graph, node);
}

/* Tools give a Cast or a quantiser a name outside every module. It belongs with what makes its input, or if
 * that is a weight, with what reads it. */
static uint32_t converter_group(mt_indexes *indexes, const mt_graph *graph, const mt_node *node)
{
    const mt_node *at = node;
    bool forward = false;
    for (int steps = 0; at && steps < LONGEST_CONVERSION; steps++) {
        if (strchr(mt_display_name(graph, at), '/') || !converts(graph, at))
            return node_group(indexes, graph, at);
        const mt_value *input = mt_node_input(graph, at, 0), *result = mt_node_output(graph, at, 0);
        forward |= input && input->tensor;
        at = !forward                      ? mt_value_producer(graph, input)
             : result && result->use_count ? mt_graph_node(graph, result->uses[0].node)
                                           : NULL;
    }
    return node_group(indexes, graph, node);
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
    if (mt_node_has(node, MT_INSPECTS))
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
    bool is_converter = converts(graph, node), is_quantiser = is_converter && mt_is_quantiser(graph, node);
    char module[MT_MODULE_PATH_SIZE];
    bool borrows = is_converter && !mt_node_module(node, module);
    index->entries[id] = (mt_entry){
        .next = node->next,
        .group = (borrows ? converter_group : node_group)(indexes, graph, node),
        .weight_bytes = (float)bytes,
        .dtype = (uint8_t)(result ? mt_type_leaf(result->type) : MT_UNKNOWN),
        .present = true,
        .has_bodies = node->body_count > 0,
        .plumbing = is_quantiser || is_plumbing(graph, node, result),
        .quantiser = is_quantiser,
        .converts = is_converter,
    };
}

/* The nodes that take their group from this one, or through it (node_group). */
static void add_followers(mt_arena *arena, const mt_graph *graph, const mt_node *node, mt_id_list *nodes)
{
    char module[MT_MODULE_PATH_SIZE];
    for (int steps = 0; node && node->next && steps < FARTHEST_NEIGHBOUR; steps++) {
        node = mt_graph_node(graph, node->next);
        if (mt_node_module(node, module))
            return;
        MT_PUSH(arena, *nodes, node->id);
    }
}

static void add_converter(mt_arena *arena, const mt_index *index, mt_node_id id, bool *listed,
                          mt_id_list *nodes)
{
    if (mt_index_has(index, id) && index->entries[id].converts && !listed[id]) {
        listed[id] = true;
        MT_PUSH(arena, *nodes, id);
    }
}

/* The chains of converters that begin or end at any of the nodes. */
static void add_converters(mt_arena *arena, const mt_index *before, const mt_graph *after, mt_id_list *nodes)
{
    bool *listed = MT_NEW_ARRAY(arena, bool, before->limit);
    for (size_t i = 0; i < nodes->count; i++) {
        const mt_node *node = mt_graph_node(after, nodes->items[i]);
        for (size_t slot = 0; node && slot < node->input_count; slot++)
            if (node->inputs[slot])
                add_converter(arena, before, mt_node_input(after, node, slot)->producer, listed, nodes);
        for (size_t slot = 0; node && slot < node->output_count; slot++) {
            const mt_value *output = mt_node_output(after, node, slot);
            for (size_t use = 0; output && use < output->use_count; use++)
                add_converter(arena, before, output->uses[use].node, listed, nodes);
        }
    }
}

/* The nodes whose entries may differ. */
static mt_id_list changed_nodes(mt_arena *arena, const mt_indexes *indexes, const mt_index *from,
                                const mt_graph *after)
{
    const mt_graph *before = from->graph;
    mt_changes changes = mt_graph_changes(arena, before, after);
    for (size_t i = 0, count = indexes->has_modules ? changes.nodes.count : 0; i < count; i++)
        add_followers(arena, after, mt_graph_node(after, changes.nodes.items[i]), &changes.nodes);
    for (size_t i = 0; i < changes.values.count; i++) {
        const mt_value *value = mt_graph_value(after, changes.values.items[i]);
        if (!value)
            continue;
        if (value->producer)
            MT_PUSH(arena, changes.nodes, value->producer);
        const mt_value *was = mt_graph_value(before, value->id);
        bool all_readers =
            was && (could_be_shape(was) != could_be_shape(value) || !was->tensor != !value->tensor);
        for (size_t use = 0; use < value->use_count && (all_readers || (use == 0 && value->tensor)); use++)
            MT_PUSH(arena, changes.nodes, value->uses[use].node);
    }
    add_converters(arena, from, after, &changes.nodes);
    return changes.nodes;
}

/* `index` has the entries of `before`, and the limit of `after`. */
static void describe_changes(mt_indexes *indexes, mt_index *index, const mt_graph *before,
                             const mt_graph *after, mt_id_list changed)
{
    uint32_t old_limit = mt_graph_node_limit(before);
    if (old_limit < index->limit)
        memset(index->entries + old_limit, 0, (index->limit - old_limit) * sizeof(mt_entry));
    for (size_t i = 0; i < changed.count; i++)
        describe_node(indexes, index, after, changed.items[i]);
    index->census = mt_census_update(index->census, before, after);
}

static void describe_from(mt_indexes *indexes, mt_index *index, const mt_index *from, const mt_graph *graph)
{
    size_t shared = from->limit < index->limit ? from->limit : index->limit;
    memcpy(index->entries, from->entries, shared * sizeof(mt_entry));
    index->census = from->census;
    mt_scratch scratch;
    mt_id_list changed = changed_nodes(mt_scratch_open(&scratch), indexes, from, graph);
    describe_changes(indexes, index, from->graph, graph, changed);
    mt_scratch_close(&scratch);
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

static void number_all(mt_index *index, const mt_graph *graph)
{
    index->count = 0;
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind != MT_SCOPE_BODY)
            number_scope(index, graph, scope->id);
}

/* Puts as many nodes into the span as the graph has beside those around it, and moves the span's end. False
 * if they do not lead on to the next: a node has then come where no neighbour shows it, as in an empty body.
 */
static bool renumber(mt_index *index, const mt_graph *graph, mt_number_span *span)
{
    uint32_t tail = index->count - span->end, end = mt_graph_node_count(graph) - tail;
    const mt_node *node = span->first ? mt_graph_node(graph, index->nodes[span->first - 1]) : NULL;
    memmove(index->nodes + end, index->nodes + span->end, tail * sizeof *index->nodes);
    index->count = end + tail;
    for (uint32_t number = span->first; number < end; number++) {
        if (!(node = mt_graph_next_node(graph, node)))
            return false;
        index->nodes[number] = node->id;
    }
    for (uint32_t number = span->first; number < (end == span->end ? end : index->count); number++)
        index->numbers[index->nodes[number]] = number;
    span->end = end;
    node = mt_graph_next_node(graph, node);
    return (node ? node->id : MT_NONE) == (tail ? index->nodes[end] : MT_NONE);
}

static mt_number_span span_of(const mt_index *index, mt_id_list nodes)
{
    mt_number_span span = {index->count, 0};
    for (size_t i = 0; i < nodes.count; i++) {
        if (!mt_index_has(index, nodes.items[i]))
            continue;
        uint32_t number = index->numbers[nodes.items[i]];
        span.first = number < span.first ? number : span.first;
        span.end = number >= span.end ? number + 1 : span.end;
    }
    return span.end ? span : (mt_number_span){0};
}

static mt_index *slot_of(mt_indexes *indexes, const mt_graph *graph)
{
    for (size_t i = 0; i < MT_COUNT(indexes->recent); i++)
        if (indexes->recent[i].graph == graph)
            return &indexes->recent[i];
    return NULL;
}

static const mt_index *use(mt_indexes *indexes, mt_index *index)
{
    index->used_at = ++indexes->clock;
    return index;
}

bool mt_index_follow(mt_indexes *indexes, const mt_index *index, const mt_graph *graph,
                     mt_number_span *changed)
{
    if (slot_of(indexes, graph) || mt_graph_node_limit(graph) > index->capacity)
        return false;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_id_list nodes = changed_nodes(arena, indexes, index, graph);
    *changed = span_of(index, nodes);
    bool is_small = nodes.count <= SMALL_EDIT && changed->end - changed->first <= SMALL_EDIT;
    if (is_small) {
        mt_index *slot = &indexes->recent[index - indexes->recent];
        const mt_graph *before = slot->graph;
        slot->graph = NULL; /* an unwind leaves the slot free */
        slot->used_at = 0;
        slot->limit = mt_graph_node_limit(graph);
        describe_changes(indexes, slot, mt_graph_owned_by(arena, before), graph, nodes);
        if (!renumber(slot, graph, changed)) {
            number_all(slot, graph);
            *changed = (mt_number_span){0, slot->count};
        }
        slot->graph = mt_graph_retain(graph);
        use(indexes, slot);
    }
    mt_scratch_close(&scratch);
    return is_small;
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
}

const mt_index *mt_index_of(mt_indexes *indexes, const mt_graph *graph)
{
    mt_index *known = slot_of(indexes, graph);
    if (known)
        return use(indexes, known);
    mt_index *oldest = indexes->recent, *newest = indexes->recent;
    for (mt_index *index = indexes->recent; index < indexes->recent + MT_COUNT(indexes->recent); index++) {
        oldest = index->used_at < oldest->used_at ? index : oldest;
        newest = index->used_at > newest->used_at ? index : newest;
    }

    mt_index *index = oldest;
    make_room_for_groups(indexes);
    empty_slot(index, mt_graph_node_limit(graph));
    if (newest->graph) {
        describe_from(indexes, index, newest, graph);
    } else {
        for (mt_node_id id = 0; id < index->limit; id++)
            describe_node(indexes, index, graph, id);
        index->census = mt_census_take(graph);
    }
    number_all(index, graph);
    index->graph = mt_graph_retain(graph);
    return use(indexes, index);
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
