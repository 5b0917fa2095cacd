/* Can the operands' shapes go together? */
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/verify.h"
#include "passes/rules/groups.h"

#include <string.h>

/* Scripted exports keep a branch for each rank or size, and the shapes fit only in the one that is taken. */
static bool never_runs(const mt_graph *graph, const mt_node *node)
{
    for (const mt_scope *scope = mt_graph_scope(graph, node->scope); scope->owner;
         scope = mt_graph_scope(graph, scope->parent)) {
        const mt_node *owner = mt_graph_node(graph, scope->owner);
        const mt_value *condition = mt_node_is(owner, "If") ? mt_node_input(graph, owner, 0) : NULL;
        if (!condition || !condition->type || condition->type->element_count != 1)
            continue;
        int64_t truth = condition->type->elements[0].size;
        if (truth != MT_DIM_UNKNOWN && strcmp(scope->name, truth ? "else_branch" : "then_branch") == 0)
            return true;
    }
    return false;
}

/* One cause gives one finding. */
static bool follows_a_misfit(const mt_graph *graph, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_node *producer = mt_value_producer(graph, mt_node_input(graph, node, slot));
        if (producer && producer != node && mt_shape_error_of(graph, producer))
            return true;
    }
    return false;
}

static const void *infer_from_inputs_alone(mt_lint *lint)
{
    return mt_infer_from_inputs_alone(lint->arena, lint->graph);
}

static void check_shapes(mt_lint *lint, const mt_node *node)
{
    if (node->fault || !mt_shape_error_of(lint->graph, node))
        return;
    mt_lint_looks_far(lint);
    if (never_runs(lint->graph, node))
        return;
    const mt_graph *certain = mt_lint_shared(lint, infer_from_inputs_alone);
    const char *misfit = mt_shape_error_of(certain, node);
    if (!misfit || follows_a_misfit(certain, node))
        return;
    mt_finding *finding =
        mt_report(lint, node, NULL, "%s", mt_misfit_text(lint->arena, certain, node, misfit));
    if (node->scope == MT_MAIN)
        finding->severity = MT_ERROR;
}

/* As a warning it is not held against a pass, which lets --allow-misfit go through an invalid step. */
static const mt_rule shape_mismatch = {
    .id = "shape-mismatch",
    .severity = MT_WARNING,
    .summary = "A node's shapes or axes cannot fit, whatever the inputs are (an error in the main graph)",
    .help =
        "The node fails whenever it runs, and onnx's full check usually rejects the model. In the main graph "
        "this is an error. In a subgraph or a function it is a warning, since that may never run; a branch "
        "that is known not to is left out. The rule covers broadcasting, matrix products, Concat, Split, "
        "Reshape, Expand, Transpose, convolution, pooling, normalisations and axes, where the sizes are "
        "known as numbers from the model's inputs and weights. Other declared shapes may be stale, and do "
        "not count.\n"
        "Example: y = MatMul(x, w), with x of shape [N,3] and w of shape [4,5].\n"
        "Mend it with `set-value --shape` or `set-attr`, or undo the edit that was made with --allow-misfit.",
    .check_node = check_shapes,
};

static const mt_rule *const rules[] = {&shape_mismatch, NULL};

const mt_rule_group mt_rules_shapes = {.title = "Shapes", .rules = rules};
