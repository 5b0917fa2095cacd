#include "passes/rewrites/tidy/live.h"

#include "core/graph/query.h"

void mt_add_scope_outputs(mt_arena *arena, const mt_scope *scope, mt_id_list *values)
{
    for (uint32_t i = 0; i < scope->output_count; i++)
        MT_PUSH(arena, *values, scope->outputs[i].value);
}

mt_live mt_find_live(mt_arena *arena, const mt_graph *graph, const mt_id_list *roots, const mt_id_list *stops)
{
    bool *nodes = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(graph));
    bool *values = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(graph));
    bool *is_stop = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(graph));
    bool *called = MT_NEW_ARRAY(arena, bool, mt_graph_scope_limit(graph));
    for (size_t i = 0; i < stops->count; i++)
        is_stop[stops->items[i]] = true;

    mt_id_list pending = {0};
    for (size_t i = 0; i < roots->count; i++)
        MT_PUSH(arena, pending, roots->items[i]);
    while (pending.count) {
        const mt_value *value = mt_graph_value(graph, pending.items[--pending.count]);
        if (!value || values[value->id])
            continue;
        values[value->id] = true;
        const mt_node *node = mt_value_producer(graph, value);
        if (!node || is_stop[value->id] || nodes[node->id])
            continue;
        nodes[node->id] = true;
        for (uint32_t i = 0; i < node->input_count; i++)
            MT_PUSH(arena, pending, node->inputs[i]);
        for (uint32_t i = 0; i < node->body_count; i++)
            mt_add_scope_outputs(arena, mt_graph_scope(graph, node->bodies[i]), &pending);
        if (node->callee && !called[node->callee]) {
            called[node->callee] = true;
            mt_add_scope_outputs(arena, mt_graph_scope(graph, node->callee), &pending);
        }
    }
    return (mt_live){.nodes = nodes, .values = values};
}

mt_id_list mt_uncalled_functions(mt_arena *arena, const mt_graph *graph)
{
    mt_id_list *callees = MT_NEW_ARRAY(arena, mt_id_list, mt_graph_scope_limit(graph));
    MT_EACH_NODE (node, graph)
        if (node->callee)
            MT_PUSH(arena, callees[mt_graph_scope(graph, node->scope)->root], node->callee);

    bool *reached = MT_NEW_ARRAY(arena, bool, mt_graph_scope_limit(graph));
    mt_id_list pending = {0};
    MT_PUSH(arena, pending, MT_MAIN);
    while (pending.count) {
        mt_scope_id root = pending.items[--pending.count];
        if (reached[root])
            continue;
        reached[root] = true;
        for (size_t i = 0; i < callees[root].count; i++)
            MT_PUSH(arena, pending, callees[root].items[i]);
    }

    mt_id_list uncalled = {0};
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind == MT_SCOPE_FUNCTION && !reached[scope->id])
            MT_PUSH(arena, uncalled, scope->id);
    return uncalled;
}
