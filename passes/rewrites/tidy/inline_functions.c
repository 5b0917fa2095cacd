/* inline-functions: brings the functions and the model to one opset, and leaves the copying to inline.c. */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/rewrites/tidy/passes.h"
#include "passes/rewrites/tidy/tidy.h"

#include <inttypes.h>

/* The highest import of the default domain, if some function needs it to be the same everywhere; else 0. */
static int64_t common_opset(const mt_graph *graph)
{
    int64_t outer = mt_scope_opset(graph, MT_MAIN, ""), highest = outer;
    bool needed = false;
    MT_EACH_NODE (node, graph) {
        int64_t own = *node->domain ? 0 : mt_node_opset(graph, node);
        if (!own || own == outer)
            continue;
        needed |= !outer || !mt_op_is_same(node, own, outer);
        highest = own > highest ? own : highest;
    }
    return needed ? highest : 0;
}

mt_status mt_inline_functions(mt_rewrite *rw, mt_error *err)
{
    mt_rewrite_stage(rw);
    int64_t version = common_opset(rw->graph);
    if (version) {
        MT_TRY(mt_raise_opset(rw, version, err));
        mt_rewrite_note(rw, "the model and its functions imported different opsets; all now use %" PRId64,
                        version);
    }
    MT_TRY(mt_inline_calls(rw->edit, NULL, NULL, err));
    mt_rewrite_stage(rw);
    return MT_OK;
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    size_t count = 0;
    MT_EACH_SCOPE (scope, rw->graph)
        count += scope->kind == MT_SCOPE_FUNCTION;
    if (!count || !mt_site_whole(rw, "inline every call of %zu function%s", count, mt_plural(count)))
        return MT_OK;
    return mt_inline_functions(rw, err);
}

const mt_pass mt_pass_inline_functions = {
    .name = "inline-functions",
    .summary = "Replace each call of a model-local function by its nodes",
    .help =
        "Copies a function's nodes to each place that calls it, at any depth, with the call's attributes or "
        "the function's defaults filled in, and removes the functions. Each copy can then have a precision "
        "of its own. Copies are named CALL/NAME. Weights are shared in memory, but written once for each "
        "copy.\n\n"
        "It refuses a recursive function, more than 2,000,000 copied nodes, and subgraphs nested more than "
        "32 deep.\n\n"
        "  mantissa apply untidy.onnx inline-functions -o flat.onnx",
    .run = run,
};
