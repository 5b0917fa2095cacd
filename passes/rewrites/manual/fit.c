/* An edit by hand must not leave shapes behind that clash. */
#include "core/graph/changes.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/verify.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/tidy/tidy.h"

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

mt_status mt_report_misfit(mt_rewrite *rw, const char *misfit, mt_error *err)
{
    if (!mt_args_has(rw->args, "--allow-misfit"))
        return mt_fail(err, MT_ERR_MODEL,
                       "nothing was changed, because %s; give --allow-misfit if a later edit will mend that",
                       misfit);
    mt_rewrite_note(rw, "the model is invalid until another edit mends it: %s", misfit);
    return MT_OK;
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
        MT_TRY(mt_report_misfit(rw, mt_misfit_text(rw->scratch, certain, node, misfit), err));
    }
    return MT_OK;
}

mt_status mt_finish_wiring(mt_rewrite *rw, mt_error *err)
{
    rw->outputs_follow = true;
    MT_TRY(mt_check_shapes_fit(rw, err));
    bool unsorted = false;
    MT_EACH_SCOPE (scope, rw->graph)
        unsorted |= scope->unsorted;
    if (unsorted)
        mt_sort_nodes(rw);
    return MT_OK;
}
