/* An edit by hand must not leave shapes behind that clash. */
#include "core/graph/changes.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/verify.h"
#include "passes/rewrites/manual/manual.h"

static mt_id_list touched_nodes(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    mt_changes changes = mt_graph_changes(arena, before, after);
    for (size_t i = 0; i < changes.values.count; i++) {
        const mt_value *was = mt_graph_value(before, changes.values.items[i]);
        const mt_value *value = mt_graph_value(after, changes.values.items[i]);
        if (!was || !value || (was->tensor == value->tensor && mt_type_equal(was->type, value->type)))
            continue;
        for (size_t k = 0; k < value->use_count; k++)
            MT_PUSH(arena, changes.nodes, value->uses[k].node);
    }
    mt_ids_sort_unique(&changes.nodes);
    return changes.nodes;
}

mt_status mt_check_shapes_fit(mt_rewrite *rw, mt_error *err)
{
    const mt_graph *before = rw->graph, *certain = NULL;
    mt_rewrite_stage(rw);
    mt_id_list nodes = touched_nodes(rw->scratch, before, rw->graph);
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, nodes.items[i]),
                      *old = mt_graph_node(before, nodes.items[i]);
        if (!node || !mt_shape_error_of(rw->graph, node) || (old && mt_shape_error_of(before, old)))
            continue;
        certain = certain ? certain : mt_infer_from_inputs_alone(rw->scratch, rw->graph);
        const char *misfit = mt_shape_error_of(certain, node);
        if (!misfit)
            continue;
        const char *text = mt_misfit_text(rw->scratch, certain, node, misfit);
        if (!mt_args_has(rw->args, "--allow-misfit"))
            return mt_fail(
                err, MT_ERR_MODEL,
                "nothing was changed, because %s; give --allow-misfit if a later edit will mend that", text);
        mt_rewrite_note(rw, "the model is invalid until another edit mends it: %s", text);
    }
    return MT_OK;
}
