#include "passes/rewrites/retype/opsets.h"

#include "core/backend/backend.h"
#include "core/graph/query.h"
#include "passes/rewrites/retype/operands.h"
#include "passes/rewrites/retype/typing.h"
#include "passes/rewrites/tidy/tidy.h"

/* The opset that the nodes which would change need for bf16, or 0 if they have it. */
static int opset_for_bf16(mt_rewrite *rw, const mt_retype_request *request)
{
    mt_scratch scratch;
    mt_typing trial = mt_typing_decide(rw, mt_scratch_open(&scratch), request, MT_BF16_LAST_OPSET);
    int64_t present = mt_scope_opset(rw->graph, MT_MAIN, "");
    int first = mt_dtype_row(MT_BF16)->first_opset;
    int needed = present && present < first && mt_typing_changes_any(&trial) ? first : 0;
    for (mt_group_id id = 1; id < trial.groups.count; id++) {
        const mt_group *group = &trial.groups.items[id];
        if (mt_typing_find(&trial, id) == group && mt_group_changed(group) && group->opset > needed)
            needed = group->opset;
    }
    mt_scratch_close(&scratch);
    return needed;
}

/* Raising replaces some operators by others, which may need more again. */
mt_status mt_raise_opset_for_bf16(mt_rewrite *rw, const mt_retype_request *request, mt_error *err)
{
    int64_t before = mt_scope_opset(rw->graph, MT_MAIN, "");
    int reached = 0;
    while (reached < MT_BF16_LAST_OPSET && before < MT_BF16_LAST_OPSET) {
        int needed = opset_for_bf16(rw, request);
        if (needed <= reached)
            break;
        mt_status status = mt_raise_opset(rw, needed > before ? needed : before, err);
        if (status != MT_OK) {
            mt_error_prefix(err, "bf16 needs opset %d here", needed);
            return status;
        }
        reached = needed;
    }
    if (reached > before)
        mt_rewrite_note(rw, "the opset rises from %lld to %d, where these operators take bf16",
                        (long long)before, reached);
    return MT_OK;
}

/* Besides bf16, that opset brought only a rule for the last window of a pool that rounds its size up. */
static bool needs_last_opset(const mt_graph *graph, const mt_node *node)
{
    const mt_op *op = mt_op_of(graph, node);
    if (!op || op->domain[0] || op->since != MT_BF16_LAST_OPSET)
        return false;
    for (size_t i = 0; i < mt_operand_count(node); i++) {
        const mt_value *value = mt_operand_at(graph, node, NULL, i).value;
        if (value && (mt_value_dtype(value) == MT_BF16 || mt_value_dtype(value) == MT_UNKNOWN))
            return true;
    }
    const mt_attr *rounds_up = mt_node_attr(node, "ceil_mode");
    return rounds_up && (rounds_up->ref || mt_node_int(node, "ceil_mode", 0));
}

void mt_lower_opset_after_bf16(mt_rewrite *rw)
{
    const mt_node *unrunnable = NULL;
    if (mt_scope_opset(rw->graph, MT_MAIN, "") != MT_BF16_LAST_OPSET)
        return;
    MT_EACH_NODE (node, rw->graph) {
        if (needs_last_opset(rw->graph, node))
            return;
        mt_missing_kernel missing = mt_backend_missing_kernel(&mt_backend_ort_cpu, rw->graph, node);
        if (!unrunnable && missing.gap && !missing.dtype && missing.gap->first == MT_BF16_LAST_OPSET)
            unrunnable = node;
    }
    if (!unrunnable)
        return;
    MT_EACH_SCOPE (scope, rw->graph)
        if (scope->root == scope->id && mt_scope_opset(rw->graph, scope->id, "") == MT_BF16_LAST_OPSET)
            mt_edit_set_opset(rw->edit, scope->id, "", MT_BF16_LAST_OPSET - 1);
    mt_rewrite_note(rw,
                    "the opset goes from %d, which only bf16 needed, to %d, where ONNX Runtime can run %s",
                    MT_BF16_LAST_OPSET, MT_BF16_LAST_OPSET - 1, unrunnable->op);
}
