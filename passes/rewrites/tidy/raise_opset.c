#include "core/base/progress.h"
#include "core/graph/query.h"
#include "core/ops/revisions.h"
#include "core/ops/schema.h"
#include "passes/rewrites/tidy/passes.h"
#include "passes/rewrites/tidy/tidy.h"
#include "passes/rewrites/tidy/upgrade.h"

#include <inttypes.h>

enum { OLDEST_OPSET = 6 };

/* A function that imports no default domain has no node of it. */
static bool is_behind(const mt_graph *graph, const mt_scope *scope, int64_t version)
{
    if (scope->kind == MT_SCOPE_BODY)
        return false;
    int64_t own = mt_scope_opset(graph, scope->id, "");
    return own < version && (own || scope->id == MT_MAIN);
}

static bool takes_input(const mt_op *op, size_t slot, const mt_type *type)
{
    const mt_formal *formal = mt_op_input(op, slot);
    return formal && mt_op_accepts(op, formal, type, mt_type_leaf(type));
}

/* Catches what the rows do not: an operator, an attribute or a type that the new opset lacks. */
static mt_status check_carried(const mt_upgrade *up, const mt_node *before, int64_t from, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    const mt_op *old = mt_op_find("", before->op, from), *new = mt_op_find("", node->op, up->target);
    if (!new)
        return mt_fail(err, MT_ERR_MODEL, "it is not a standard operator, so its meaning there is unknown");
    if (!old || old == new)
        return MT_OK;
    if (new->removed)
        return mt_fail(err, MT_ERR_MODEL, "opset %d dropped the operator", new->since);
    for (uint32_t i = 0; i < node->attr_count; i++)
        if (mt_op_attribute(old, node->attrs[i].name) && !mt_op_attribute(new, node->attrs[i].name))
            return mt_fail(err, MT_ERR_MODEL, "its attribute '%s' is gone there", node->attrs[i].name);
    const mt_type *type = mt_upgrade_input_type(up, 0);
    if (mt_type_leaf(type) && takes_input(old, 0, type) && !takes_input(new, 0, type))
        return mt_fail(err, MT_ERR_MODEL, "it no longer takes %s there", mt_type_name(up->arena, type));
    return MT_OK;
}

static mt_status carry(mt_upgrade *up, const mt_node *node, int64_t from, mt_error *err)
{
    const mt_op *old = mt_op_find("", node->op, from);
    if (from < OLDEST_OPSET && old != mt_op_find("", node->op, OLDEST_OPSET))
        return mt_fail(err, MT_ERR_LIMIT, "its form before opset %d is not supported", OLDEST_OPSET);
    up->node = node->id;
    MT_TRY(mt_upgrade_node(up, from, err));
    return check_carried(up, node, from, err);
}

/* Raises the functions, or else the main graph. */
static mt_status raise_roots(mt_edit *edit, mt_arena *arena, int64_t version, bool functions,
                             mt_words *caveats, mt_error *err)
{
    const mt_graph *base = mt_edit_base(edit);
    MT_EACH_SCOPE (scope, base)
        if (is_behind(base, scope, version) && (scope->id != MT_MAIN) == functions)
            mt_edit_set_opset(edit, scope->id, "", version);

    mt_upgrade up = {
        .edit = edit, .graph = mt_edit_draft(edit), .arena = arena, .target = version, .caveats = caveats};
    uint64_t done = 0;
    MT_EACH_NODE (node, base) {
        if (++done % 1024 == 0)
            mt_progress("Raising the opset", done, mt_graph_node_count(base));
        int64_t from = mt_node_opset(base, node);
        bool in_function = mt_graph_scope(base, node->scope)->root != MT_MAIN;
        if (*node->domain || node->callee || !from || from >= version || in_function != functions ||
            !mt_graph_node(up.graph, node->id))
            continue;
        mt_status status = carry(&up, node, from, err);
        if (status != MT_OK) {
            mt_error_prefix(err, "%s cannot go from opset %" PRId64 " to %" PRId64,
                            mt_node_label(arena, base, node), from, version);
            return status;
        }
    }
    return MT_OK;
}

/* Raises the functions on an edit that is then dropped. */
static mt_status rehearse_functions(const mt_graph *graph, int64_t version, mt_error *err)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_words caveats = {0};
    mt_status status = raise_roots(mt_edit_begin(arena, graph), arena, version, true, &caveats, err);
    mt_scratch_close(&scratch);
    return status;
}

/* A rewrite may need an attribute or a type that only a call knows. */
static mt_status inline_if_needed(mt_rewrite *rw, int64_t version, mt_error *err)
{
    mt_status status = rehearse_functions(rw->graph, version, err);
    if (status == MT_OK)
        return MT_OK;

    mt_error inlining;
    if (mt_inline_calls(rw->edit, NULL, NULL, &inlining) != MT_OK)
        return status;
    mt_rewrite_stage(rw);
    mt_rewrite_note(rw, "the functions were inlined, since in one of them %s", err->message);
    return MT_OK;
}

static bool needs_raising(const mt_graph *graph, int64_t version, bool functions)
{
    MT_EACH_SCOPE (scope, graph)
        if (is_behind(graph, scope, version) && (scope->id != MT_MAIN) == functions)
            return true;
    return false;
}

mt_status mt_raise_opset(mt_rewrite *rw, int64_t version, mt_error *err)
{
    mt_rewrite_stage(rw);
    bool functions = needs_raising(rw->graph, version, true);
    if (!functions && !needs_raising(rw->graph, version, false))
        return MT_OK;
    if (version > MT_REVISIONS_KNOWN)
        return mt_fail(err, MT_ERR_LIMIT, "opset %" PRId64 " is beyond the newest known, %d", version,
                       MT_REVISIONS_KNOWN);
    mt_words caveats = {0};
    if (functions) {
        MT_TRY(inline_if_needed(rw, version, err));
        MT_TRY(raise_roots(rw->edit, rw->scratch, version, true, &caveats, err));
    }
    MT_TRY(raise_roots(rw->edit, rw->scratch, version, false, &caveats, err));
    for (size_t i = 0; i < caveats.count; i++)
        mt_rewrite_note(rw, "%s", caveats.items[i]);
    mt_rewrite_stage(rw);
    return MT_OK;
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    int64_t version = mt_args_int(rw->args, "--to", 0), own = mt_scope_opset(rw->graph, MT_MAIN, "");
    if (version < 1)
        return mt_fail(err, MT_ERR_USAGE, "--to must be an opset, from 1 to %d", MT_REVISIONS_KNOWN);
    if (version < own) {
        mt_rewrite_note(rw, "the model is at opset %" PRId64 " already, and an opset is never lowered", own);
        return MT_OK;
    }
    if (version == own && !needs_raising(rw->graph, version, true))
        return MT_OK;
    if (!mt_site_whole(rw, "raise the %s to opset %" PRId64, version == own ? "functions" : "model", version))
        return MT_OK;
    return mt_raise_opset(rw, version, err);
}

static const mt_param params[] = {
    {"--to", MT_ARG_INT, "N", "the opset of the default domain to move to", .required = true},
    {0},
};

const mt_pass mt_pass_raise_opset = {
    .name = "raise-opset",
    .summary = "Move to a newer opset, keeping what each node computes",
    .help =
        "Raises the default domain from opset 6 or later, in subgraphs and functions too, and the IR version "
        "with it. Each operator whose signature or meaning changed on the way is rewritten: attributes that "
        "became inputs, Softmax's axis, Upsample and Resize, HammingWindow's coefficients, the old "
        "experimental operators, and so on. "
        "Where a rewrite needs what only a function's call knows, the functions are inlined first.\n\n"
        "If a node has no equal in the new opset, the pass names it and changes nothing. An opset is never "
        "lowered.\n\n"
        "  mantissa apply cnn-opset8.onnx raise-opset --to 19 -o raised.onnx",
    .params = params,
    .run = run,
};
