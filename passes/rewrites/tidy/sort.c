#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "passes/rewrites/tidy/passes.h"
#include "passes/rewrites/tidy/tidy.h"

/* The length of the start of the order in which the scope's nodes stand already. */
static size_t settled_count(const mt_graph *graph, const mt_scope *scope, const mt_id_list *order)
{
    size_t count = 0;
    MT_EACH_NODE_IN (node, graph, scope->id) {
        if (count == order->count || order->items[count] != node->id)
            break;
        count++;
    }
    return count;
}

static void move_to_end(mt_edit *edit, mt_scope_id scope, const mt_id_list *order, size_t first)
{
    for (size_t i = first; i < order->count; i++)
        mt_edit_move_node(edit, order->items[i], (mt_place){.scope = scope});
}

void mt_sort_nodes(mt_rewrite *rw)
{
    mt_rewrite_stage(rw);
    MT_EACH_SCOPE (scope, rw->graph) {
        if (scope->root == MT_MAIN && !scope->unsorted)
            continue;
        mt_sorted sorted = mt_sort_scope(rw->scratch, rw->graph, scope->id);
        move_to_end(rw->edit, scope->id, &sorted.nodes, settled_count(rw->graph, scope, &sorted.nodes));
    }
    mt_rewrite_stage(rw);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    MT_EACH_SCOPE (scope, rw->graph) {
        mt_sorted sorted = mt_sort_scope(rw->scratch, rw->graph, scope->id);
        if (sorted.cycles.count) {
            mt_skip(rw, mt_graph_node(rw->graph, sorted.cycles.items[0]),
                    "it is on a cycle, so its graph has no valid order");
            continue;
        }
        size_t settled = settled_count(rw->graph, scope, &sorted.nodes);
        if (settled == sorted.nodes.count)
            continue;
        if (mt_site_whole(rw, "reorder %s, so that each value is made before it is read",
                          scope->id == MT_MAIN ? "the main graph"
                                               : mt_scope_path(rw->scratch, rw->graph, scope->id)))
            move_to_end(rw->edit, scope->id, &sorted.nodes, settled);
    }
    return MT_OK;
}

const mt_pass mt_pass_sort = {
    .name = "sort",
    .summary = "Put each node after those that make what it reads",
    .help = "ONNX requires nodes in topological order, and some exporters and editors do not keep it. This "
            "reorders the main graph, subgraphs and functions, counting what a subgraph reads from outside "
            "it. Otherwise the file's order is kept. A graph with a cycle is left as it is.\n\n"
            "  mantissa apply untidy.onnx sort -o sorted.onnx",
    .run = run,
};
