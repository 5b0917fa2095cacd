#include "passes/measure/links.h"

#include "core/ops/traits.h"

static void join(mt_arena *arena, const mt_links *links, mt_value_id from, mt_value_id to)
{
    if (!from || !to)
        return;
    MT_PUSH(arena, links->targets[from], to);
    MT_PUSH(arena, links->sources[to], from);
}

static mt_value_id operand(const mt_value_id *operands, uint32_t index)
{
    return index == MT_NO_PORT ? MT_NONE : operands[index];
}

static mt_value_id port(const mt_port *ports, uint32_t index)
{
    return index == MT_NO_PORT ? MT_NONE : ports[index].value;
}

mt_links mt_links_find(mt_arena *arena, const mt_graph *graph)
{
    mt_links links = {
        .sources = MT_NEW_ARRAY(arena, mt_id_list, mt_graph_value_limit(graph)),
        .targets = MT_NEW_ARRAY(arena, mt_id_list, mt_graph_value_limit(graph)),
        .is_conduit = MT_NEW_ARRAY(arena, bool, mt_graph_node_limit(graph)),
    };
    MT_EACH_NODE (node, graph) {
        mt_channels channels;
        links.is_conduit[node->id] = mt_node_channels(arena, graph, node, &channels);
        for (size_t s = 0; links.is_conduit[node->id] && s < channels.scope_count; s++) {
            const mt_scope *scope = mt_graph_scope(graph, channels.scopes[s]);
            for (size_t c = 0; c < channels.list.count; c++) {
                mt_channel channel = channels.list.items[c];
                mt_value_id entry = port(scope->inputs, channel.inner_input);
                mt_value_id result = port(scope->outputs, channel.inner_output);
                join(arena, &links, operand(node->inputs, channel.input), entry);
                join(arena, &links, result, entry);
                join(arena, &links, result, operand(node->outputs, channel.output));
            }
        }
    }
    return links;
}
