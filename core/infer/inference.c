/* Finding a node's operator, and recording what is wrong with the node. */
#include "core/infer/inference.h"

#include <inttypes.h>

void mt_inference_fault(mt_inference *it, mt_fault_kind kind, mt_value_id value, const char *format, ...)
{
    bool is_note = kind == MT_FAULT_UNKNOWN_OP;
    if ((it->faultless && !is_note) ||
        (it->fault.message && (is_note || it->fault.kind != MT_FAULT_UNKNOWN_OP)))
        return;

    mt_arena *scratch = it->pool->scratch;
    va_list args;
    va_start(args, format);
    const char *text = mt_arena_vprintf(scratch, format, args);
    va_end(args);
    const char *label = mt_node_label(scratch, it->graph, it->node);
    it->fault = (mt_fault){kind, value, mt_arena_printf(scratch, "%s %s", label, text)};
}

const char *mt_inference_type_text(const mt_inference *it, const mt_type *type)
{
    static const char *const kinds[] = {
        [MT_TENSOR] = "a tensor",     [MT_SPARSE] = "a sparse tensor",
        [MT_SEQUENCE] = "a sequence", [MT_OPTIONAL] = "an optional",
        [MT_MAP] = "a map",           [MT_OPAQUE] = "an opaque value",
    };
    const char *name = mt_type_name(it->pool->scratch, type);
    return name ? name : kinds[type ? type->kind : MT_TENSOR];
}

static const char *domain_text(const char *domain)
{
    return *domain ? domain : "ai.onnx";
}

static void note_unknown_op(mt_inference *it)
{
    const char *domain = domain_text(it->node->domain), *outcome = "its results have their declared types";
    const mt_op *first = mt_op_first_version_of(it->node);
    if (!first)
        mt_inference_fault(it, MT_FAULT_UNKNOWN_OP, MT_NONE, "is not a known operator of %s; %s", domain,
                           outcome);
    else if (it->opset <= 0)
        mt_inference_fault(it, MT_FAULT_UNKNOWN_OP, MT_NONE, "is of %s, which the model does not import; %s",
                           domain, outcome);
    else
        mt_inference_fault(it, MT_FAULT_UNKNOWN_OP, MT_NONE,
                           "needs opset %d, and the model has %" PRId64 "; %s", first->since, it->opset,
                           outcome);
}

/* ONNX Runtime runs a vendor's operators without the import, and its optimiser leaves that out until it
 * saves. */
static void assume_import(mt_inference *it)
{
    it->opset = mt_op_newest_opset(it->node->domain);
    it->tentative = it->faultless = true;
    mt_inference_fault(it, MT_FAULT_UNKNOWN_OP, MT_NONE,
                       "is of %s, which the model does not import; version %" PRId64 " is assumed",
                       it->node->domain, it->opset);
}

/* It is one fact about the model, so only the first node tells it. */
static void note_newer_opsets(mt_inference *it)
{
    const mt_scope *scope = mt_graph_scope(it->graph, it->node->scope);
    for (size_t i = 0; scope->kind != MT_SCOPE_BODY && i < scope->opset_count; i++) {
        mt_opset opset = scope->opsets[i];
        int64_t newest = mt_op_newest_opset(opset.domain);
        if (newest && opset.version > newest)
            mt_inference_fault(it, MT_FAULT_UNKNOWN_OP, MT_NONE,
                               "and the nodes after it use opset %" PRId64
                               " of %s, and the newest known is %" PRId64
                               "; declared types are believed and not checked",
                               opset.version, domain_text(opset.domain), newest);
    }
}

void mt_inference_find_op(mt_inference *it)
{
    const mt_node *node = it->node;
    if (node->previous == MT_NONE)
        note_newer_opsets(it);
    if (node->callee)
        return;

    it->opset = mt_node_opset(it->graph, node);
    if (it->opset <= 0 && !mt_domain_is_standard(node->domain) && mt_op_first_version_of(node))
        assume_import(it);
    it->op = mt_op_version_of(node, it->opset);
    if (!it->op)
        note_unknown_op(it);
    else if (it->opset > mt_op_newest_opset(node->domain))
        it->tentative = it->faultless = true;
    else if (it->op->removed)
        mt_inference_fault(it, MT_FAULT_UNKNOWN_OP, MT_NONE,
                           "is deprecated from opset %d on; runtimes may refuse it", it->op->since);
}
