/* What is legal in a float8 model, but harmful: forms that do not travel, and badly chosen scales. */
#include "core/graph/query.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rules/float8/rules.h"
#include "passes/rules/groups.h"
#include "passes/rules/quantised.h"

static void check_unchecked(mt_lint *lint, const mt_node *node)
{
    const mt_value *scale = mt_unguarded_scale(lint->graph, node);
    if (!scale)
        return;
    mt_lint_looks_far(lint);
    double exponent;
    if (!mt_known_exponent(lint->graph, scale, scale->type, &exponent))
        mt_report(lint, node, scale,
                  "%s: its log2 scale '%s' is known only at run time, and nothing in the file checks that it "
                  "is in [-32, 32)",
                  mt_node_label(lint->arena, lint->graph, node), scale->name)
            ->fix = "apply fp8-guard";
}

static void check_nonstandard(mt_lint *lint, const mt_node *node)
{
    if (mt_log2_scale_of(lint->graph, node))
        mt_lint_looks_far(lint);
    const char *dialect = mt_fp8_dialect(lint->graph, node);
    if (!dialect || mt_vendor_follows(lint->graph, node))
        return; /* a TensorRT pair is one finding */
    const char *refusal = mt_fp8_lower_refusal(lint->arena, lint->graph, node);
    mt_finding *finding = mt_report(lint, node, NULL, "%s is a form of float8 that only %s knows%s%s",
                                    mt_node_label(lint->arena, lint->graph, node), dialect,
                                    refusal ? "; fp8-lower skips it: " : "", refusal ? refusal : "");
    if (!refusal)
        finding->fix = "apply fp8-lower";
}

static const mt_rule scale_unchecked = {
    .id = "fp8-scale-unchecked",
    .severity = MT_WARNING,
    .summary = "Nothing checks the range of a run-time log2 scale",
    .help = "PopART stops when a log2 scale leaves [-32, 32), unless that check is turned off. The file does "
            "not carry the check, so elsewhere a bad scale silently gives zeros or inf.\n\n"
            "Example: MatMul(x, w, s), where s is an input of the model.\n\n"
            "'apply fp8-guard' writes the check into the graph.",
    .check_node = check_unchecked,
};

static const mt_rule nonstandard = {
    .id = "fp8-nonstandard",
    .severity = MT_NOTE,
    .summary = "A float8 operator is one vendor's own",
    .help = "PopART's scaled products and casts, TensorRT's TRT_FP8QuantizeLinear pair and com.microsoft's "
            "GemmFloat8 are not standard ONNX, and ONNX Runtime's CPU provider loads none of them.\n\n"
            "Example: a MatMul with two e4m3fnuz operands and a log2 scale as a third input.\n\n"
            "'apply fp8-lower' writes them in standard operators. Ignore the rule if the model is meant for "
            "that vendor alone.",
    .check_node = check_nonstandard,
};

static const mt_rule *const rules[] = {
    &scale_unchecked,       &nonstandard, &mt_rule_fp8_saturated, &mt_rule_fp8_headroom, &mt_rule_quant_scale,
    &mt_rule_quant_clipped, NULL,
};

const mt_rule_group mt_rules_float8_audit = {.title = "Float8 and integer audit", .rules = rules};
