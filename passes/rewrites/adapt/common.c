#include "passes/rewrites/adapt/common.h"

#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/ops/schema.h"

#include <string.h>

/* For a model that imports none: the first with float8, which every current runtime loads. */
enum { FALLBACK_OPSET = 19 };

int64_t mt_standard_opset(const mt_graph *graph, mt_scope_id scope)
{
    int64_t opset = mt_scope_opset(graph, scope, "");
    if (!opset)
        opset = mt_scope_opset(graph, MT_MAIN, "");
    return opset ? opset : FALLBACK_OPSET;
}

void mt_standard_import(mt_edit *edit, mt_scope_id scope)
{
    const mt_graph *draft = mt_edit_draft(edit);
    const mt_scope_id roots[] = {MT_MAIN, mt_graph_scope(draft, scope)->root};
    for (size_t i = 0; i < MT_COUNT(roots); i++)
        if (!mt_scope_opset(draft, roots[i], ""))
            mt_edit_set_opset(edit, roots[i], "", mt_standard_opset(draft, scope));
}

void mt_drop_unused_import(mt_edit *edit, const char *domain)
{
    const mt_graph *draft = mt_edit_draft(edit);
    mt_scratch scratch;
    uint32_t limit = mt_graph_scope_limit(draft);
    bool *needed = MT_NEW_ARRAY(mt_scratch_open(&scratch), bool, limit);
    MT_EACH_NODE (node, draft)
        if (strcmp(node->domain, domain) == 0)
            needed[mt_graph_scope(draft, node->scope)->root] = needed[MT_MAIN] = true;
    for (mt_scope_id id = MT_MAIN; id < limit; id++) {
        const mt_scope *scope = mt_graph_scope(draft, id);
        if (scope && scope->root == id && !needed[id] && mt_scope_opset(draft, id, domain))
            mt_edit_set_opset(edit, id, domain, 0);
    }
    mt_scratch_close(&scratch);
}

static bool takes_everywhere(const mt_op *op, mt_dtype dtype)
{
    for (size_t slot = 0; slot < op->input_count; slot++)
        if (!mt_op_accepts(op, &op->inputs[slot], NULL, dtype))
            return false;
    return true;
}

int64_t mt_first_opset_taking(const char *op, int64_t opset, mt_dtype dtype)
{
    for (const mt_op *version = mt_op_find("", op, opset); version; version = mt_op_next_version(version))
        if (takes_everywhere(version, dtype))
            return version->since > opset ? version->since : opset;
    return 0;
}

bool mt_can_reuse(const mt_edit *edit, mt_value_id made, const mt_node *node)
{
    const mt_graph *draft = mt_edit_draft(edit);
    return made && mt_scope_contains(draft, mt_graph_value(draft, made)->scope, node->scope);
}

static void add_call_type(void *context, const mt_value *value, const mt_type *type)
{
    mt_dtype_set *types = context;
    types[value->id] |= MT_DTYPE_BIT(mt_type_dtype(type));
}

const mt_dtype_set *mt_call_types(mt_arena *arena, const mt_graph *graph)
{
    mt_dtype_set *types = MT_NEW_ARRAY(arena, mt_dtype_set, mt_graph_value_limit(graph));
    bool *untyped = MT_NEW_ARRAY(arena, bool, mt_graph_scope_limit(graph));
    MT_EACH_VALUE (value, graph)
        if (mt_type_leaf(value->type) == MT_UNKNOWN)
            untyped[mt_graph_scope(graph, value->scope)->root] = true;
    MT_EACH_NODE (node, graph) {
        if (!node->callee || !untyped[node->callee])
            continue;
        mt_scratch scratch;
        mt_infer_call(mt_scratch_open(&scratch), graph, node, add_call_type, types);
        mt_scratch_close(&scratch);
    }
    return types;
}

mt_dtype_set mt_possible_types(const mt_dtype_set *calls, const mt_value *value)
{
    mt_dtype dtype = mt_value_dtype(value);
    if (dtype == MT_UNKNOWN && value && calls && calls[value->id])
        return calls[value->id];
    return MT_DTYPE_BIT(dtype);
}

mt_dtype mt_only_type(mt_dtype_set types)
{
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++)
        if (types == MT_DTYPE_BIT(dtype))
            return dtype;
    return MT_UNKNOWN;
}
