/* The rules that point to a pass under rewrites/adapt. Each asks that pass, so the two always agree. */
#include "passes/rewrites/adapt/adapt.h"
#include "core/base/text.h"
#include "core/graph/imports.h"
#include "core/graph/query.h"
#include "core/infer/call_types.h"
#include "passes/rules/groups.h"

enum { ANY_CONSTANT_OPSET = 9 };

/* Adds the way out: the pass, or why that cannot help and the opset in which it could. */
static void offer(mt_lint *lint, mt_finding *finding, const mt_pass *pass, mt_candidate candidate)
{
    if (!candidate.refusal) {
        finding->fix = mt_arena_printf(lint->arena, "apply %s", pass->name);
        return;
    }
    finding->message =
        mt_arena_printf(lint->arena, "%s; %s skips it: %s", finding->message, pass->name, candidate.refusal);
    if (candidate.needed_opset)
        finding->fix =
            mt_arena_printf(lint->arena, "apply raise-opset --to %lld", (long long)candidate.needed_opset);
}

static const void *find_call_types(mt_lint *lint)
{
    return mt_call_types(lint->arena, lint->graph);
}

/* Walks the graph, so it is asked only for a node that needs it. */
static const mt_dtype_set *call_types_for(mt_lint *lint, const mt_node *node)
{
    if (mt_graph_scope(lint->graph, node->scope)->root == MT_MAIN)
        return NULL;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] && mt_value_dtype(mt_node_input(lint->graph, node, slot)) == MT_UNKNOWN)
            return mt_lint_shared(lint, find_call_types);
    return NULL;
}

static void check_bf16_io(mt_lint *lint, const mt_value *value)
{
    mt_candidate candidate = mt_bf16_io_candidate(lint->arena, lint->graph, value);
    if (!candidate.subject || (value->is_initializer && !value->output_count))
        return;
    offer(lint, mt_report(lint, NULL, value, "%s is bf16, which NumPy has no type for", candidate.subject),
          &mt_pass_bf16_io, candidate);
}

static void check_sensitive(mt_lint *lint, const mt_node *node)
{
    if (!mt_is_sensitive_op(node))
        return;
    mt_candidate candidate =
        mt_autocast_candidate(lint->arena, lint->graph, call_types_for(lint, node), node);
    if (!candidate.subject)
        return;
    offer(lint,
          mt_report(lint, node, NULL, "%s reads %s; this operator is safer in f32",
                    mt_node_label(lint->arena, lint->graph, node), candidate.subject),
          &mt_pass_autocast, candidate);
}

static bool predates_any_constant(const mt_graph *graph, const mt_node *node)
{
    return mt_standard_opset(graph, node->scope) < ANY_CONSTANT_OPSET;
}

static void check_old_constant(mt_lint *lint, const mt_node *node)
{
    if (!mt_node_is(node, "Constant") || !predates_any_constant(lint->graph, node))
        return;
    mt_candidate candidate = mt_constant_candidate(lint->arena, lint->graph, node);
    const mt_value *value = mt_node_output(lint->graph, node, 0);
    if (!candidate.subject || mt_dtype_is_float8(mt_value_dtype(value))) /* that is fp8-opset's */
        return;
    if (candidate.needed_opset < ANY_CONSTANT_OPSET)
        candidate.needed_opset = ANY_CONSTANT_OPSET;
    offer(lint,
          mt_report(lint, node, value, "%s holds %s, but in opset %lld a Constant must be f16, f32 or f64",
                    mt_node_label(lint->arena, lint->graph, node), candidate.subject,
                    (long long)mt_node_opset(lint->graph, node)),
          &mt_pass_float_constants, candidate);
}

static bool is_new_constant(const mt_lint *lint, const mt_node *node)
{
    mt_candidate candidate = mt_constant_candidate(lint->arena, lint->graph, node);
    return candidate.subject && !candidate.refusal && !predates_any_constant(lint->graph, node);
}

/* Nearly every model has such constants, and rightly: they get one note between them. */
static void count_new_constants(mt_lint *lint)
{
    mt_id_list constants = mt_lint_nodes(lint, is_new_constant);
    size_t count = constants.count;
    if (!count)
        return;
    const mt_node *first = mt_graph_node(lint->graph, constants.items[0]);
    mt_finding *finding = mt_report(lint, first, mt_node_output(lint->graph, first, 0),
                                    "%zu Constant node%s not f16, f32 or f64: valid here, but not for a "
                                    "runtime that follows opset 8",
                                    count, count == 1 ? " is" : "s are");
    finding->severity = MT_NOTE;
    finding->is_aside = true;
    finding->fix = "apply float-constants";
}

static void check_scalar(mt_lint *lint, const mt_node *node)
{
    if (!mt_is_scalar_op(node))
        return;
    mt_candidate candidate = mt_scalar_candidate(lint->arena, lint->graph, call_types_for(lint, node), node);
    offer(lint,
          mt_report(lint, node, NULL, "%s computes %s with an operator that is not standard ONNX",
                    mt_node_label(lint->arena, lint->graph, node), candidate.subject),
          &mt_pass_decompose_scalar, candidate);
}

static const mt_rule bf16_io = {
    .id = "bf16-io",
    .severity = MT_WARNING,
    .summary = "An input or an output of the model is bf16",
    .help = "NumPy has no bf16, so ONNX Runtime's usual Python interface can neither feed such an input nor "
            "return such an output.\n\n"
            "Example: a model exported from a bf16 checkpoint takes 'hidden' as bf16[N,768].\n\n"
            "'apply bf16-io' declares the boundary as f16 and casts just inside it.",
    .check_value = check_bf16_io,
};

static const mt_rule narrow_sensitive_op = {
    .id = "narrow-sensitive-op",
    .severity = MT_NOTE,
    .summary = "A range-sensitive operator computes in f16 or bf16",
    .help =
        "Exponentials, powers, long sums, trigonometry and batch normalisation leave a half type's range or "
        "precision sooner than other operators. Whether they do depends on the data: 'measure' tells.\n\n"
        "Example: Exp(12) is 162755, which is inf in f16, although Log(ReduceSum(Exp(x))) would fit.\n\n"
        "'apply autocast' computes these operators in f32.",
    .check_node = check_sensitive,
};

static const mt_rule constant_not_float = {
    .id = "constant-not-float",
    .severity = MT_ERROR,
    .summary = "A Constant node is not f16, f32 or f64 (an error below opset 9)",
    .help = "Before opset 9 a Constant node may hold only f16, f32 or f64, and onnx's checker rejects any "
            "other. From opset 9 on such constants are valid, and a model gets one note for all of them.\n\n"
            "Example: in opset 8, the i64 Constant that gives a Reshape its shape.\n\n"
            "'apply float-constants' stores them as floats and casts them back. Where that is not exact, "
            "'apply raise-opset --to 9' is the way out.",
    .check_node = check_old_constant,
    .check_graph = count_new_constants,
};

static const mt_rule scalar_op = {
    .id = "scalar-op",
    .severity = MT_WARNING,
    .summary = "An operator outside the standard keeps its operand in an attribute",
    .help = "PopART's BinaryConstScalar and Scale load in no other runtime. ONNX's own Scale, Affine and "
            "ImageScaler were experiments that ONNX Runtime refuses from opset 10 on.\n\n"
            "Example: BinaryConstScalar with op=Sub, value=2 and scalar_in_index=0 computes 2 - x.\n\n"
            "'apply decompose-scalar' writes each as a constant and a standard operator.",
    .check_node = check_scalar,
};

static const mt_rule *const rules[] = {&constant_not_float, &scalar_op, &bf16_io, &narrow_sensitive_op, NULL};

const mt_rule_group mt_rules_adapt = {.title = "Fixed by a pass", .rules = rules};
