#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"
#include "passes/measure/shadow/shadow.h"

bool mt_sizing_reads(const mt_sizing *sizing, const mt_node *node, size_t slot)
{
    return sizing->nodes[node->id] || mt_node_role(node, slot) == MT_SIZE;
}

static bool only_sizes(const mt_sizing *sizing, const mt_graph *graph, const mt_value *value)
{
    if (mt_value_dtype(value) != MT_F32 || value->output_count)
        return false;
    for (size_t i = 0; i < value->use_count; i++)
        if (!mt_sizing_reads(sizing, mt_graph_node(graph, value->uses[i].node), value->uses[i].slot))
            return false;
    return value->use_count > 0;
}

/* An integer that gives a size to one reader must be right, whatever the others do with it. */
static bool makes_integer_size(const mt_sizing *sizing, const mt_graph *graph, const mt_node *node)
{
    const mt_value *value = mt_node_output(graph, node, 0);
    if (!mt_dtype_is_integer(mt_value_dtype(value)))
        return false;
    for (size_t slot = 0; slot < node->input_count && !mt_node_casts(node); slot++)
        if (mt_compute_type_of(mt_node_input(graph, node, slot)))
            return false;
    for (size_t i = 0; i < value->use_count; i++)
        if (mt_sizing_reads(sizing, mt_graph_node(graph, value->uses[i].node), value->uses[i].slot))
            return true;
    return false;
}

mt_sizing mt_sizing_find(mt_arena *arena, const mt_graph *graph)
{
    mt_sizing sizing = {
        .nodes = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(graph)),
        .values = MT_NEW_ARRAY(arena, bool, mt_graph_value_limit(graph)),
    };
    mt_id_list order = mt_sort_graph(arena, graph);
    for (size_t i = order.count; i-- > 0;) {
        const mt_node *node = mt_graph_node(graph, order.items[i]);
        sizing.nodes[node->id] = node->output_count == 1 && !node->body_count &&
                                 (only_sizes(&sizing, graph, mt_node_output(graph, node, 0)) ||
                                  makes_integer_size(&sizing, graph, node));
    }
    MT_EACH_VALUE (value, graph)
        sizing.values[value->id] = only_sizes(&sizing, graph, value);
    return sizing;
}
