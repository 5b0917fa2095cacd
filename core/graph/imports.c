#include "core/graph/imports.h"

#include "core/graph/query.h"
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
