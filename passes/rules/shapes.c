/* Can the operands' shapes go together, and with what the file declares? */
#include "core/analysis/match.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/verify.h"
#include "core/ops/traits.h"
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
        const mt_node *producer = mt_input_producer(graph, node, slot);
        if (producer && producer != node && mt_shape_error_of(graph, producer))
            return true;
    }
    return false;
}

static const void *infer_from_inputs_alone(mt_lint *lint)
{
    return mt_infer_from_inputs_alone(lint->arena, lint->graph);
}

static bool is_read_for_shape_alone(const mt_graph *graph, const mt_value *value, const bool *spared)
{
    for (uint32_t i = 0; i < value->use_count; i++) {
        mt_use use = value->uses[i];
        if (!spared[use.node] && !mt_node_ignores_elements(mt_graph_node(graph, use.node), use.slot))
            return false;
    }
    return !value->output_count;
}

/* A flag for each node of the main graph of whose results only the shapes are ever used. An optimiser that
 * knows those removes the node. */
static const void *find_spared_nodes(mt_lint *lint)
{
    const mt_graph *graph = lint->graph;
    bool *spared = MT_NEW_ARRAY(lint->arena, bool, mt_graph_node_limit(graph));
    for (const mt_node *node = mt_graph_node(graph, mt_graph_scope(graph, MT_MAIN)->last); node;
         node = mt_graph_node(graph, node->previous)) {
        bool is_read = false, is_needed = false;
        for (size_t slot = 0; slot < node->output_count; slot++) {
            const mt_value *result = mt_node_output(graph, node, slot);
            is_read |= result && result->use_count;
            is_needed |= result && !is_read_for_shape_alone(graph, result, spared);
        }
        spared[node->id] = is_read && !is_needed;
    }
    return spared;
}

/* How a model may run in spite of this node, or NULL. */
static const char *way_to_run(mt_lint *lint, const mt_graph *certain, const mt_node *node)
{
    if (mt_fits_with_an_empty_part(certain, node))
        return "; it runs only while one of them is empty";
    const bool *spared = mt_lint_shared(lint, find_spared_nodes);
    return spared[node->id] ? "; only its result's shape is used, so it runs where an optimiser removes it"
                            : NULL;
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
    const char *excuse = way_to_run(lint, certain, node);
    mt_finding *finding = mt_report(lint, node, NULL, "%s%s",
                                    mt_misfit_text(lint->arena, certain, node, misfit), excuse ? excuse : "");
    if (node->scope == MT_MAIN && !excuse)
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
        "that is known not to is left out. It is also a warning where ONNX Runtime can get by: a Concat with "
        "a part that may be empty, and a node of whose result only the shape is used. The rule covers "
        "broadcasting, matrix products, Concat, Split, "
        "Reshape, Expand, Transpose, convolution, pooling, normalisations and axes, where the sizes are "
        "known as numbers from the model's inputs and weights. Other declared shapes may be stale, and do "
        "not count.\n"
        "Example: y = MatMul(x, w), with x of shape [N,3] and w of shape [4,5].\n"
        "Mend it with `set-value --shape` or `set-attr`, or undo the edit that was made with --allow-misfit.",
    .check_node = check_shapes,
};

static bool has_stale_shape(const mt_value *value)
{
    mt_scratch scratch;
    bool is_stale = mt_contradicting_type(mt_scratch_open(&scratch), value) != NULL;
    mt_scratch_close(&scratch);
    return is_stale;
}

/* One cause gives one finding, but callers see each of the model's outputs. */
static void check_declared_shape(mt_lint *lint, const mt_value *value)
{
    if (!value->declared || !has_stale_shape(value))
        return;
    mt_lint_looks_far(lint);
    const mt_graph *graph = lint->graph;
    const mt_node *producer = mt_value_producer(graph, value);
    bool is_output = value->scope == MT_MAIN && value->output_count;
    for (size_t slot = 0; producer && !is_output && slot < producer->input_count; slot++)
        if (has_stale_shape(mt_node_input(graph, producer, slot)))
            return;
    if (producer && (never_runs(graph, producer) || mt_shape_error_of(graph, producer)))
        return;
    const mt_type *inferred = mt_contradicting_type(lint->arena, value), *declared = value->declared;
    while (inferred->inner && declared->inner)
        inferred = inferred->inner, declared = declared->inner;
    mt_report(lint, producer, value, "%s'%s' has the shape %s, but it is declared as %s",
              is_output ? "the output " : "", value->name, mt_shape_text(lint->arena, inferred),
              mt_shape_text(lint->arena, declared))
        ->fix = "apply repair";
}

static const mt_rule stale_shape = {
    .id = "stale-shape",
    .severity = MT_WARNING,
    .summary = "A declared rank or size contradicts the inferred one",
    .help =
        "onnx's full check rejects the model, and so do compilers that plan their memory from declarations. "
        "ONNX Runtime usually runs it with a warning. It is left by a script that changed a shape and not "
        "what "
        "the file says further on. Of a run of such values, the first is reported.\n"
        "Example: y = Softmax(x), with x of shape [6,16] and y declared as a scalar.\n"
        "`apply repair` declares what is inferred.",
    .check_value = check_declared_shape,
};

static const mt_rule *const rules[] = {&shape_mismatch, &stale_shape, NULL};

const mt_rule_group mt_rules_shapes = {.title = "Shapes", .rules = rules};
