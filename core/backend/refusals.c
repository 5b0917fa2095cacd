/* What a back end will not load: a version, an operator, an attribute, or a kernel for some types. */
#include "core/backend/backend.h"
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/infer/popart.h"

#include <inttypes.h>
#include <string.h>

const char *mt_backend_version_problem(mt_arena *arena, const mt_backend *backend, const mt_graph *graph)
{
    for (const mt_opset *newest = backend->opsets; newest->domain; newest++) {
        int64_t own = mt_scope_opset(graph, MT_MAIN, newest->domain);
        if (own > newest->version)
            return mt_arena_printf(arena,
                                   "reads opsets%s%s only up to %" PRId64 ", and the model has %" PRId64,
                                   *newest->domain ? " of " : "", newest->domain, newest->version, own);
    }
    if (mt_graph_ir_version(graph) > backend->newest_ir)
        return mt_arena_printf(arena, "reads IR versions only up to %" PRId64 ", and the model has %" PRId64,
                               backend->newest_ir, mt_graph_ir_version(graph));
    return NULL;
}

/* In the domains that it has, our table holds all its operators. It assumes an import that is left out. */
bool mt_backend_lacks_operator(const mt_backend *backend, const mt_graph *graph, const mt_node *node)
{
    if (node->callee || (!node->domain[0] && !node->fault))
        return false;
    for (const mt_opset *newest = backend->opsets; newest->domain; newest++) {
        if (strcmp(newest->domain, node->domain) == 0) {
            int64_t opset = mt_node_opset(graph, node);
            return !mt_op_find(node->domain, node->op, opset ? opset : newest->version);
        }
    }
    return true;
}

const mt_attr_limit *mt_backend_refused_attr(const mt_backend *backend, const mt_graph *graph,
                                             const mt_node *node)
{
    for (const mt_attr_limit *limit = backend->attr_limits; limit->op; limit++)
        if (limit->op[0] == node->op[0] && mt_node_is(node, limit->op) && limit->applies(graph, node))
            return limit;
    return NULL;
}

/* ---- Missing kernels */

/* The first row that is not before the operator's. */
static size_t first_gap(const mt_backend *backend, const char *op)
{
    size_t low = 0;
    for (size_t high = backend->gap_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(backend->gaps[middle].op, op) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool reads_f16(const mt_graph *graph, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (mt_value_dtype(mt_node_input(graph, node, slot)) == MT_F16)
            return true;
    return false;
}

/* The first operand of the variable that has one of its types; without a name if none has. */
static mt_typed_operand operand_in(const mt_backend *backend, const mt_graph *graph, const mt_node *node,
                                   mt_gap_operand lacking)
{
    for (size_t i = 0; i < (size_t)node->input_count + node->output_count; i++) {
        bool is_input = i < node->input_count;
        size_t slot = is_input ? i : i - node->input_count;
        mt_dtype dtype = mt_value_dtype((is_input ? mt_node_input : mt_node_output)(graph, node, slot));
        if (!(lacking.types & MT_DTYPE_BIT(dtype)))
            continue;
        if (dtype == MT_F16 && backend->widens_f16 && !(lacking.types & MT_DTYPE_BIT(MT_F32)) &&
            reads_f16(graph, node))
            continue;
        const mt_op *op = mt_op_of(graph, node);
        const mt_formal *formal = op ? (is_input ? mt_op_input : mt_op_output)(op, slot) : NULL;
        if (formal && strcmp(op->vars[formal->var].name, lacking.var) == 0)
            return (mt_typed_operand){formal->name, dtype};
    }
    return (mt_typed_operand){0};
}

static mt_missing_kernel match_gap(const mt_backend *backend, const mt_graph *graph, const mt_node *node,
                                   const mt_kernel_gap *gap)
{
    mt_missing_kernel missing = {gap};
    for (size_t i = 0; i < MT_MOST_GAP_OPERANDS && gap->operands[i].var; i++) {
        mt_typed_operand operand = operand_in(backend, graph, node, gap->operands[i]);
        if (!operand.name)
            return (mt_missing_kernel){0};
        if (i == 0)
            missing.dtype = operand.dtype;
        else
            missing.with[i - 1] = operand;
    }
    return missing;
}

mt_missing_kernel mt_backend_missing_kernel(const mt_backend *backend, const mt_graph *graph,
                                            const mt_node *node)
{
    mt_missing_kernel missing = {0};
    if ((node->fault && node->fault->kind != MT_FAULT_UNKNOWN_OP) || node->callee)
        return missing;
    if (!node->domain[0] && mt_scaled_verdict_of(graph, node) != MT_SCALED_NO)
        return missing; /* PopART's, under a standard name */
    int64_t opset = mt_node_opset(graph, node);
    const mt_kernel_gap *end = backend->gaps + backend->gap_count;
    for (const mt_kernel_gap *gap = backend->gaps + first_gap(backend, node->op);
         !missing.gap && gap < end && strcmp(gap->op, node->op) == 0; gap++)
        if (opset >= gap->first && opset <= gap->last && strcmp(gap->domain, node->domain) == 0)
            missing = match_gap(backend, graph, node, gap);
    return missing;
}

bool mt_missing_kernel_is_expected(const mt_backend *backend, mt_missing_kernel missing)
{
    return missing.gap->domain[0] || (mt_dtype_row(missing.dtype)->class == MT_CLASS_FLOAT &&
                                      !(backend->computes_in & MT_DTYPE_BIT(missing.dtype)));
}

static const char *missing_type_text(mt_arena *arena, mt_missing_kernel missing)
{
    mt_text text = {.arena = arena};
    mt_text_printf(&text, "has no %s kernel for %s", mt_dtype_name(missing.dtype), missing.gap->op);
    for (size_t i = 0; i < MT_COUNT(missing.with) && missing.with[i].name; i++)
        mt_text_printf(&text, " %s '%s' in %s", i ? "and" : "with", missing.with[i].name,
                       mt_dtype_name(missing.with[i].dtype));
    return mt_text_string(&text);
}

const char *mt_missing_kernel_text(mt_arena *arena, mt_missing_kernel missing)
{
    const mt_kernel_gap *gap = missing.gap;
    const mt_op *first = mt_op_first_version(gap->domain, gap->op);
    const mt_op *later = mt_op_find(gap->domain, gap->op, gap->last + 1);
    if (missing.dtype)
        return missing_type_text(arena, missing);
    if (first && first->since < gap->first)
        return mt_arena_printf(arena, "has %s only up to opset %d", gap->op, gap->first - 1);
    if (later && later->since > gap->last && gap->first == 1)
        return mt_arena_printf(arena, "has %s only from opset %d on", gap->op, later->since);
    return mt_arena_printf(arena, "has no kernel for %s", gap->op);
}
