/* The errors of operators that take a log2 scale. The first five rules split one verdict, which inference
 * shares, so a node gets at most one of them and no other error. */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/infer/infer.h"
#include "core/infer/popart.h"
#include "core/ops/traits.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/repair.h"
#include "passes/rules/float8/rules.h"

enum { MAX_INPUTS = 3 };

/* A scaled operator with the types of its inputs: the snapshot's, or those in one call of its function. */
typedef struct {
    const mt_type *inputs[MAX_INPUTS];
    mt_scaled_verdict verdict;
    bool out_of_range;
    double exponent;
    const mt_node *call; /* or NULL */
} judgement;

/* `inputs` has a type, or NULL, for each of the node's. */
static judgement judge(const mt_graph *graph, const mt_node *node, const mt_type *const *inputs)
{
    judgement j = {0};
    for (size_t slot = 0; slot < MAX_INPUTS && slot < node->input_count; slot++)
        j.inputs[slot] = inputs[slot];
    j.verdict = mt_scaled_judge(node, j.inputs);
    size_t slot = (size_t)mt_scaled_slot(node);
    j.out_of_range =
        j.verdict == MT_SCALED_OK && !node->callee &&
        mt_known_exponent(graph, mt_node_input(graph, node, slot), j.inputs[slot], &j.exponent) &&
        !mt_log2_scale_fits(j.exponent);
    return j;
}

static bool is_faulty(const judgement *j)
{
    return j->verdict > MT_SCALED_OK || j->out_of_range;
}

/* Whether a call can show a fault that the types on which all calls agree do not. */
static bool depends_on_call(const mt_graph *graph, const mt_node *node)
{
    if (mt_scaled_slot(node) < 0 || mt_graph_scope(graph, node->scope)->root == MT_MAIN)
        return false;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] && mt_value_dtype(mt_node_input(graph, node, slot)) == MT_UNKNOWN)
            return true;
    return mt_scaled_verdict_of(graph, node) == MT_SCALED_OK;
}

typedef struct {
    mt_lint *lint;
    const judgement **faulty; /* by node: the first call in which it fails */
} call_search;

static void judge_in_call(void *context, const mt_node *call, const mt_node *node,
                          const mt_type *const *inputs)
{
    call_search *search = context;
    if (search->faulty[node->id] || !depends_on_call(search->lint->graph, node))
        return;
    judgement j = judge(search->lint->graph, node, inputs);
    j.call = call;
    if (is_faulty(&j))
        search->faulty[node->id] = mt_arena_copy(search->lint->arena, &j, 1, sizeof j);
}

static const void *find_faulty_calls(mt_lint *lint)
{
    call_search search = {lint,
                          MT_NEW_ARRAY(lint->arena, const judgement *, mt_graph_node_limit(lint->graph))};
    mt_infer_every_call(lint->arena, lint->graph, judge_in_call, &search);
    return (const void *)search.faulty;
}

static judgement judgement_of(mt_lint *lint, const mt_node *node)
{
    if (mt_scaled_slot(node) < 0)
        return (judgement){0};
    const mt_type *inputs[MAX_INPUTS];
    for (size_t slot = 0; slot < MAX_INPUTS; slot++) {
        const mt_value *input = mt_node_input(lint->graph, node, slot);
        inputs[slot] = input ? input->type : NULL;
    }
    judgement own = judge(lint->graph, node, inputs);
    if (own.verdict == MT_SCALED_OK)
        mt_lint_looks_far(lint);
    if (!depends_on_call(lint->graph, node))
        return own;
    const judgement *in_call = ((const judgement *const *)mt_lint_shared(lint, find_faulty_calls))[node->id];
    return !in_call || (is_faulty(&own) && in_call->verdict == own.verdict) ? own : *in_call;
}

static const char *label(const mt_lint *lint, const mt_node *node)
{
    return mt_node_label(lint->arena, lint->graph, node);
}

static const mt_value *scale_of(const mt_lint *lint, const mt_node *node)
{
    return mt_node_input(lint->graph, node, (size_t)mt_scaled_slot(node));
}

/* "'x' is e4m3fnuz and 'w' is f16" */
static const char *operands_of(const mt_lint *lint, const mt_node *node, const judgement *j)
{
    mt_text text = {.arena = lint->arena};
    for (int slot = 0; slot < mt_scaled_slot(node); slot++) {
        const mt_value *operand = mt_node_input(lint->graph, node, (size_t)slot);
        if (operand)
            mt_text_printf(&text, "%s'%s' is %s", text.length ? " and " : "", operand->name,
                           mt_type_text(lint->arena, j->inputs[slot]));
    }
    return mt_text_string(&text);
}

static void name_call(const mt_lint *lint, const judgement *j, mt_finding *finding)
{
    if (j->call)
        finding->message =
            mt_arena_printf(lint->arena, "%s (when called by %s)", finding->message, label(lint, j->call));
}

static void offer_repair(const mt_lint *lint, const mt_node *node, const judgement *j, mt_finding *finding)
{
    name_call(lint, j, finding);
    const char *refusal = j->call ? NULL : mt_fp8_repair_refusal(lint->arena, lint->graph, node);
    if (refusal)
        finding->message = mt_arena_printf(lint->arena, "%s (no clear fix: %s)", finding->message, refusal);
    else
        finding->fix = j->call ? "apply inline-functions" : MT_REPAIR;
}

static void check_mixed(mt_lint *lint, const mt_node *node)
{
    judgement j = judgement_of(lint, node);
    if (j.verdict != MT_SCALED_MIXED_OPERANDS)
        return;
    size_t odd = mt_dtype_is_float8(mt_type_dtype(j.inputs[0])) ? 1 : 0;
    offer_repair(lint, node, &j,
                 mt_report(lint, node, mt_node_input(lint->graph, node, odd),
                           "%s: %s; expected both operands to be float8, or neither", label(lint, node),
                           operands_of(lint, node, &j)));
}

static void check_missing(mt_lint *lint, const mt_node *node)
{
    judgement j = judgement_of(lint, node);
    if (j.verdict == MT_SCALED_MISSING)
        offer_repair(lint, node, &j,
                     mt_report(lint, node, NULL,
                               "%s has no log2 scale: %s; expected an i32 scalar as input %d",
                               label(lint, node), operands_of(lint, node, &j), mt_scaled_slot(node)));
}

static void check_unexpected(mt_lint *lint, const mt_node *node)
{
    judgement j = judgement_of(lint, node);
    if (j.verdict == MT_SCALED_UNEXPECTED)
        offer_repair(lint, node, &j,
                     mt_report(lint, node, scale_of(lint, node),
                               "%s has the log2 scale '%s', but %s; expected float8 operands, or no scale",
                               label(lint, node), scale_of(lint, node)->name, operands_of(lint, node, &j)));
}

static void check_type(mt_lint *lint, const mt_node *node)
{
    judgement j = judgement_of(lint, node);
    if (j.verdict != MT_SCALED_TYPE)
        return;
    const mt_value *scale = scale_of(lint, node);
    const mt_type *type = j.inputs[mt_scaled_slot(node)];
    bool looks_like_bias = mt_node_has(node, MT_CONVOLVES) && mt_dtype_is_float(mt_type_dtype(type));
    offer_repair(lint, node, &j,
                 mt_report(lint, node, scale, "%s: its log2 scale '%s' is %s; expected i32%s",
                           label(lint, node), scale->name, mt_type_text(lint->arena, type),
                           looks_like_bias ? ", as a float8 convolution takes no bias" : ""));
}

static void check_rank(mt_lint *lint, const mt_node *node)
{
    judgement j = judgement_of(lint, node);
    if (j.verdict != MT_SCALED_RANK)
        return;
    const mt_value *scale = scale_of(lint, node);
    offer_repair(lint, node, &j,
                 mt_report(lint, node, scale,
                           "%s: its log2 scale '%s' has shape %s; expected a scalar (rank 0)",
                           label(lint, node), scale->name,
                           mt_shape_text(lint->arena, j.inputs[mt_scaled_slot(node)])));
}

static void check_range(mt_lint *lint, const mt_node *node)
{
    judgement j = judgement_of(lint, node);
    if (!j.out_of_range)
        return;
    const mt_value *scale = scale_of(lint, node);
    name_call(lint, &j,
              mt_report(lint, node, scale, "%s: its log2 scale '%s' is %.0f; expected %d to %d",
                        label(lint, node), scale->name, j.exponent, MT_LOG2_SCALE_MIN, MT_LOG2_SCALE_MAX));
}

const mt_rule mt_rule_fp8_mixed_operands = {
    .id = "fp8-mixed-operands",
    .severity = MT_ERROR,
    .summary = "One operand of a product is float8 and the other is not",
    .help = "MatMul, Conv and ConvTranspose take two float8 operands with a log2 scale, or two of one wider "
            "type. The two float8 operands may have different formats.\n\n"
            "Example: MatMul(x: e4m3fnuz, w: f16).\n\n"
            "'" MT_REPAIR "' widens the float8 operand, which is exact. If the other is u8 storage of float8 "
            "bits, use fp8-reinterpret.",
    .check_node = check_mixed,
};

const mt_rule mt_rule_fp8_scale_missing = {
    .id = "fp8-scale-missing",
    .severity = MT_ERROR,
    .summary = "A float8 product or scaling cast has no log2 scale",
    .help = "Standard ONNX has no float8 MatMul or Conv. PopART's takes an i32 scalar s as input 2 and "
            "multiplies its f16 result by 2^s. Its two casts take s as input 1.\n\n"
            "Example: MatMul(x: e4m3fnuz, w: e4m3fnuz).\n\n"
            "'" MT_REPAIR "' adds s = 0. If the operands were scaled before they were cast, give s the value "
            "that undoes that with set-value.",
    .check_node = check_missing,
};

const mt_rule mt_rule_fp8_scale_unexpected = {
    .id = "fp8-scale-unexpected",
    .severity = MT_ERROR,
    .summary = "An operator has a log2 scale but no float8 operand",
    .help = "Only float8 operands take a log2 scale. Input 2 of a convolution counts as one when it is i32; "
            "otherwise it is a bias.\n\n"
            "Example: MatMul(x: f16, w: f16, s: i32).\n\n"
            "'" MT_REPAIR "' applies 2^s with a Mul. If the operands are u8 storage of float8 bits, use "
            "fp8-reinterpret.",
    .check_node = check_unexpected,
};

const mt_rule mt_rule_fp8_scale_type = {
    .id = "fp8-scale-type",
    .severity = MT_ERROR,
    .summary = "A log2 scale is not i32",
    .help =
        "The scale is an exponent, not a multiplier, and must be i32. In a float8 convolution it takes the "
        "place of the bias.\n\n"
        "Example: MatMul(x, w, s) with s an f32 constant 1.0.\n\n"
        "'" MT_REPAIR "' converts an integer, a whole constant or a power of two below 1, and moves a bias "
        "to an Add.",
    .check_node = check_type,
};

const mt_rule mt_rule_fp8_scale_rank = {
    .id = "fp8-scale-rank",
    .severity = MT_ERROR,
    .summary = "A log2 scale is not a scalar",
    .help = "One scale serves the whole result, and it must have rank 0.\n\n"
            "Example: a scale of shape [1].\n\n"
            "'" MT_REPAIR "' reshapes a scale that holds one number.",
    .check_node = check_rank,
};

const mt_rule mt_rule_fp8_scale_range = {
    .id = "fp8-scale-range",
    .severity = MT_ERROR,
    .summary = "A constant log2 scale is outside -32 to 31",
    .help =
        "PopART stops on a log2 scale outside [-32, 32). Often the number is a multiplier where an exponent "
        "belongs.\n\n"
        "Example: s = 256 where 2^8 was meant.\n\n"
        "No fix is clear from the file. 'apply set-value NAME 8' gives the scale another value.",
    .check_node = check_range,
};
