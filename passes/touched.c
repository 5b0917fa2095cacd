#include "passes/touched.h"

#include "core/graph/changes.h"
#include "core/graph/query.h"

static void add_readers(mt_arena *arena, const mt_value *value, mt_touched *part)
{
    for (uint32_t i = 0; value && i < value->use_count; i++)
        MT_PUSH(arena, part->nodes, value->uses[i].node);
}

static void add_operand(mt_arena *arena, const mt_value *value, mt_touched *part)
{
    if (value)
        MT_PUSH(arena, part->values, value->id);
    if (value && value->producer)
        MT_PUSH(arena, part->nodes, value->producer);
}

static void add_around_node(mt_arena *arena, const mt_graph *graph, mt_node_id id, mt_touched *part)
{
    const mt_node *node = mt_graph_node(graph, id);
    MT_PUSH(arena, part->nodes, id);
    for (uint32_t i = 0; node && i < node->input_count; i++)
        add_operand(arena, mt_node_input(graph, node, i), part);
    for (uint32_t i = 0; node && i < node->output_count; i++) {
        add_operand(arena, mt_node_output(graph, node, i), part);
        add_readers(arena, mt_node_output(graph, node, i), part);
    }
}

/* The nodes in a node's bodies move with it, though their records stay the same. */
static void add_moved_bodies(mt_arena *arena, const mt_graph *before, const mt_graph *after, mt_node_id id,
                             mt_touched *part)
{
    const mt_node *was = mt_graph_node(before, id), *owner = mt_graph_node(after, id);
    if (!was || !owner || !owner->body_count || was->position == owner->position)
        return;
    for (const mt_node *node = mt_graph_next_node(after, owner);
         node && mt_node_ancestor_in(after, node, owner->scope) == owner;
         node = mt_graph_next_node(after, node))
        add_around_node(arena, after, node->id, part);
}

/* A name that is new to a scope may clash with one in a subgraph. False once that has cost as much as a check
 * of everything. */
static bool add_namesakes(mt_arena *arena, const mt_graph *graph, const mt_value *value, mt_touched *part)
{
    if (mt_graph_value_namesakes(graph, value->name) < 2)
        return true;
    mt_id_list namesakes = mt_graph_values_named(arena, graph, value->name);
    for (size_t i = 0; i < namesakes.count; i++)
        MT_PUSH(arena, part->values, namesakes.items[i]);
    return part->values.count <= mt_graph_value_limit(graph);
}

/* Gaining or losing a reader is nothing to a value's other readers. */
static bool matters_to_readers(const mt_value *a, const mt_value *b)
{
    return !a || !b || a->type != b->type || a->tensor != b->tensor || a->name != b->name ||
           a->producer != b->producer || a->is_input != b->is_input || a->output_count != b->output_count;
}

static bool versions_differ(const mt_graph *before, const mt_graph *after, const mt_id_list *scopes)
{
    for (size_t i = 0; i < scopes->count; i++) {
        const mt_scope *a = mt_graph_scope(before, scopes->items[i]),
                       *b = mt_graph_scope(after, scopes->items[i]);
        if (a && b && a->opsets != b->opsets)
            return true;
    }
    return mt_graph_ir_version(before) != mt_graph_ir_version(after);
}

mt_touched mt_touched_between(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    mt_changes changes = mt_graph_changes(arena, before, after);
    size_t changed = changes.nodes.count + changes.values.count;
    if (changed > 64 + mt_graph_node_count(after) / 8 || versions_differ(before, after, &changes.scopes))
        return (mt_touched){.everything = true};
    mt_touched part = {0};
    for (size_t i = 0; i < changes.nodes.count; i++) {
        add_around_node(arena, before, changes.nodes.items[i], &part);
        add_around_node(arena, after, changes.nodes.items[i], &part);
        add_moved_bodies(arena, before, after, changes.nodes.items[i], &part);
    }
    mt_id_list readers = {0}; /* gathered first, as one may read thousands of the changed values */
    for (size_t i = 0; i < changes.values.count; i++) {
        const mt_value *was = mt_graph_value(before, changes.values.items[i]);
        const mt_value *value = mt_graph_value(after, changes.values.items[i]);
        add_operand(arena, value ? value : was, &part);
        if (value && (!was || was->name != value->name) && !add_namesakes(arena, after, value, &part))
            return (mt_touched){.everything = true};
        for (uint32_t k = 0; value && matters_to_readers(was, value) && k < value->use_count; k++)
            MT_PUSH(arena, readers, value->uses[k].node);
    }
    mt_ids_sort_unique(&readers);
    for (size_t i = 0; i < readers.count; i++)
        add_around_node(arena, after, readers.items[i], &part);
    mt_ids_sort_unique(&part.nodes);
    mt_ids_sort_unique(&part.values);
    return part;
}
