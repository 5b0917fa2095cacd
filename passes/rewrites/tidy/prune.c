#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "passes/rewrites/tidy/live.h"
#include "passes/rewrites/tidy/passes.h"

static bool has_output(const mt_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            return true;
    return false;
}

/* Each function counts as called, so that one that the user keeps stays whole. */
static mt_live find_needed(mt_arena *arena, const mt_graph *graph)
{
    mt_id_list roots = {0};
    MT_EACH_SCOPE (scope, graph)
        if (scope->kind != MT_SCOPE_BODY)
            mt_add_scope_outputs(arena, scope, &roots);
    return mt_find_live(arena, graph, &roots, &(mt_id_list){0});
}

static const mt_node *remaining_reader(const mt_graph *draft, const mt_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++) {
        const mt_value *output = mt_graph_value(draft, node->outputs[i]);
        if (output && output->use_count)
            return mt_graph_node(draft, output->uses[0].node);
    }
    return NULL;
}

/* Readers go first, so a node is only removed once nothing reads it, whichever sites were left. */
static void prune_nodes(mt_rewrite *rw)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    mt_live live = find_needed(rw->scratch, rw->graph);
    mt_id_list order = mt_sort_graph(rw->scratch, rw->graph);
    for (size_t i = order.count; i-- > 0;) {
        const mt_node *node = mt_graph_node(rw->graph, order.items[i]);
        mt_node_id owner = mt_graph_scope(rw->graph, node->scope)->owner;
        if (live.nodes[node->id] || (owner && !live.nodes[owner]))
            continue;
        const mt_node *reader = remaining_reader(draft, node);
        if (reader)
            mt_skip(rw, node, "%s stays, and reads it", mt_node_label(rw->scratch, draft, reader));
        else if (!has_output(node))
            mt_skip(rw, node, "it has no outputs, so it can only be there for an effect");
        else if (mt_site_at(rw, node, "remove it: no output depends on it"))
            mt_edit_remove_node(rw->edit, node->id);
    }
}

/* A weight that only removed nodes read is covered by their sites. */
static void prune_initializers(mt_rewrite *rw)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    MT_EACH_VALUE (value, rw->graph) {
        const mt_value *now = mt_graph_value(draft, value->id);
        if (!now || !now->is_initializer || mt_value_is_used(now))
            continue;
        if (now->is_input && (now->scope != MT_MAIN || mt_graph_ir_version(draft) >= 4))
            mt_skip_value(rw, value, "nothing reads it, but it is an input that callers may feed");
        else if (value->use_count || mt_site_at_value(rw, value, "remove it: nothing reads its %s",
                                                      mt_bytes_text(mt_tensor_bytes(value->tensor)).chars))
            mt_build_drop_unused_weight(rw->edit, value->id);
    }
}

/* They go together, as one may call another. */
static void prune_functions(mt_rewrite *rw)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    mt_id_list uncalled = mt_uncalled_functions(rw->scratch, draft);
    if (!uncalled.count || mt_args_has(rw->args, "--only"))
        return;
    const char *first = mt_graph_scope(draft, uncalled.items[0])->name;
    if (!mt_site_whole(rw, "remove %zu function%s that nothing calls: '%s'%s", uncalled.count,
                       mt_plural(uncalled.count), first, uncalled.count > 1 ? ", ..." : ""))
        return;
    for (size_t i = 0; i < uncalled.count; i++)
        mt_edit_remove_function(rw->edit, uncalled.items[i]);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    (void)err;
    prune_nodes(rw);
    prune_initializers(rw);
    prune_functions(rw);
    return MT_OK;
}

const mt_pass mt_pass_prune = {
    .name = "prune",
    .summary = "Remove nodes, weights and functions that no output needs",
    .help =
        "Removes the nodes that no output depends on, in subgraphs and functions too, with the weights that "
        "only they read; then initializers that nothing reads, and functions that nothing calls.\n\n"
        "Inputs stay, even unused ones, since callers feed them. So does a node without outputs, and "
        "whatever a node that stays still reads.\n\n"
        "  mantissa apply untidy.onnx prune -o pruned.onnx",
    .run = run,
};
