#include "passes/rewrites/retype/retype.h"

#include "core/graph/query.h"
#include "passes/rewrites/retype/operands.h"
#include "passes/rewrites/retype/opsets.h"
#include "passes/rewrites/retype/typing.h"
#include "passes/rewrites/tidy/tidy.h"

mt_typing mt_typing_decide(mt_rewrite *rw, mt_arena *arena, const mt_retype_request *request,
                           int opset_ceiling)
{
    mt_typing typing = {
        .rw = rw,
        .arena = arena,
        .graph = rw->graph,
        .request = request,
        .opset_ceiling = opset_ceiling,
        .region = mt_region_of(arena, rw->graph, request),
        .chains = request->avoid_hazards ? mt_chains_of(arena, mt_flow_of(arena, rw->graph),
                                                        mt_hazards_find(arena, rw->graph, request->target))
                                         : NULL,
    };
    mt_typing_constrain(&typing);
    mt_typing_solve(&typing);
    return typing;
}

/* A site if any operand of the node changes or was left, and else a skip if one should have. */
static void report_node(const mt_typing *typing, const mt_node *node)
{
    const mt_group *changed = NULL, *kept = NULL;
    mt_dtype target = typing->request->target;
    size_t count = mt_operand_count(node);
    for (size_t i = 0; i < count && !changed; i++) {
        const mt_group *group =
            mt_typing_find(typing, mt_typing_slots(typing, node->id)[(node->input_count + i) % count]);
        if (group->constraint != MT_FOLLOWS_PRODUCER && mt_group_changed(group))
            changed = group;
        else if (group->constraint == MT_STAYS && group->before && group->before != target && !kept)
            kept = group;
    }
    const mt_group *group = changed ? changed : kept;
    if (!group || (!changed && !mt_typing_covers(typing, node)))
        return;
    const char *before = mt_dtype_name(group->before);
    bool would_change = !group->reason || mt_typing_wide_constraint(typing, group) == MT_WIDENS;
    if (group->constraint == MT_WIDENS)
        mt_site_at(typing->rw, node, "%s becomes f32: %s", before, group->reason);
    else if (changed || (would_change && !mt_site_wanted(typing->rw, node)))
        mt_site_at(typing->rw, node, "%s becomes %s", before,
                   mt_dtype_name(changed ? changed->after : target));
    else
        mt_skip(typing->rw, node, "stays %s: %s", before,
                group->reason ? group->reason : "it shares its type with a node that does not change");
}

static void note_defaults(const mt_typing *typing)
{
    const mt_scope *model = mt_graph_scope(typing->graph, MT_MAIN);
    size_t kept = 0;
    for (size_t i = 0; i < model->input_count; i++) {
        const mt_value *input = mt_graph_value(typing->graph, model->inputs[i].value);
        if (!mt_value_is_default(typing->graph, input))
            continue;
        const mt_group *group = mt_typing_find(typing, mt_typing_origin(typing, input->id)->producer);
        kept += group->before && group->after != typing->request->target;
    }
    if (kept)
        mt_rewrite_note(typing->rw,
                        "weights that callers may override as inputs: %zu left as they are; if nobody feeds "
                        "them, apply freeze-weights first and they are converted too",
                        kept);
}

static bool changes_from(const mt_typing *typing, mt_dtype dtype)
{
    for (mt_group_id id = 1; id < typing->groups.count; id++)
        if (typing->groups.items[id].before == dtype && mt_group_changed(mt_typing_find(typing, id)))
            return true;
    return false;
}

mt_status mt_retype(mt_rewrite *rw, const mt_retype_request *request, mt_error *err)
{
    rw->outputs_follow = request->convert_io;
    if (request->target == MT_BF16)
        MT_TRY(mt_raise_opset_for_bf16(rw, request, err));

    mt_scratch scratch;
    mt_typing typing = mt_typing_decide(rw, mt_scratch_open(&scratch), request, 0);
    MT_EACH_TYPED_NODE (node, &typing)
        if (mt_typing_slots(&typing, node->id))
            report_node(&typing, node);
    bool changes = mt_typing_changes_any(&typing), leaves_bf16 = changes_from(&typing, MT_BF16);
    mt_typing_insert_casts(&typing);
    if (changes && request->whole_model)
        note_defaults(&typing);
    mt_scratch_close(&scratch);

    if (changes && request->target == MT_BF16)
        mt_edit_need_ir(rw->edit, mt_dtype_row(MT_BF16)->first_ir);
    if (changes && request->whole_model)
        mt_sort_nodes(rw);
    if (leaves_bf16 && request->whole_model)
        mt_lower_opset_after_bf16(rw);
    return MT_OK;
}
