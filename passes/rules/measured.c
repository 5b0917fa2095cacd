/* What a run with true rounding showed. These rules are silent until `measure` has run on the snapshot. */
#include "passes/measure/blame/diagnosis.h"
#include "passes/rules/groups.h"
#include "passes/rules/headroom.h"
#include "passes/rules/quantised.h"

#include <string.h>

static const char *why_no_fix(const mt_diagnosis *diagnosis, const mt_cause *cause)
{
    if (!cause->harmful || diagnosis->fix.line)
        return "";
    if (!diagnosis->may_try || diagnosis->stopped)
        return "; `measure` tries fixes";
    return diagnosis->trials ? "; no fix that was tried helps" : "";
}

void mt_check_causes(mt_lint *lint)
{
    const mt_measurement *measurement = lint->options->measurement;
    if (!measurement || measurement->graph != lint->graph || !measurement->diagnosis)
        return;
    const mt_diagnosis *diagnosis = measurement->diagnosis;
    const char *fix = NULL, *effect = NULL; /* the findings may outlive the measurement */
    if (diagnosis->fix.line) {
        fix = mt_arena_strdup(lint->arena, diagnosis->fix.line);
        effect = mt_fix_effect(lint->arena, diagnosis);
    }
    for (size_t i = 0; i < diagnosis->causes.count; i++) {
        const mt_cause *cause = &diagnosis->causes.items[i];
        if (strcmp(cause->kind->rule, lint->rule->id) != 0)
            continue;
        bool mended = mt_fix_serves(&diagnosis->fix, cause);
        mt_finding *finding =
            mt_report(lint, NULL, cause->value, "'%s' %s%s%s", cause->value->name, cause->message,
                      mended ? "; the fix " : why_no_fix(diagnosis, cause), mended ? effect : "");
        finding->fix = mended ? fix : NULL;
        if (!cause->harmful)
            finding->severity = MT_WARNING;
    }
}

static const mt_rule overflow = {
    .id = "overflow",
    .severity = MT_ERROR,
    .summary = "A measured value leaves its type's range",
    .help = "In a run by `measure`, finite elements rounded to inf, or to NaN in a type without inf. It is "
            "an error where "
            "the damage can be followed to an output, and a warning where it cannot, as for a mask that a "
            "Softmax absorbs.\n"
            "The fix is `rescale` where that helps. Otherwise it "
            "keeps the value's producer and readers in f32, up to the node whose result fits again. "
            "There is none "
            "when the value is itself a narrow input or output of the model: widen that with `set-io-type` "
            "first. A fix is offered only if it was tried, and lowered the error.",
    .check_graph = mt_check_causes,
};

static const mt_rule sum_overflow = {
    .id = "sum-overflow",
    .severity = MT_ERROR,
    .summary = "A result fits f16, but the sum on the way to it does not",
    .help =
        "A CPU adds up in f32, so it hides this. WebGPU and many NPUs add up in f16, and there the mean of "
        "4,096 numbers near 100 is inf. It is an error where `measure --for` predicts, or `measure --on` "
        "sees, that the damage reaches an output, and a warning where no back end was named. The sums of "
        "MatMul, Gemm, convolutions, "
        "reductions, pools and Softmax are watched.\n"
        "The fix is `rescale` where that helps, and otherwise keeps the node in f32, as `tune` does.",
    .check_graph = mt_check_causes,
};

static const mt_rule underflow = {
    .id = "underflow",
    .severity = MT_ERROR,
    .summary = "A measured value vanishes in its type",
    .help = "In a run by `measure`, elements rounded to zero, and that matters: the value lost over 5% of "
            "itself, or the node "
            "that divides by it or takes its root or logarithm went wrong. It is a warning where no output "
            "shows it.\n"
            "The fix is `rescale` where that helps, and otherwise "
            "keeps the value's producer and readers in f32. It is offered only if it was tried, and "
            "lowered the error.",
    .check_graph = mt_check_causes,
};

static const mt_rule drift = {
    .id = "drift",
    .severity = MT_WARNING,
    .summary = "A node adds much of a measured output's error",
    .help = "In a run by `measure`, an output is over 5% off or misses --tolerance, and this node is where "
            "the error grows, with "
            "no overflow or "
            "underflow to explain it. Such a node mostly magnifies the rounding of its inputs: the cosine of "
            "a large angle, "
            "or the difference of two close numbers.\n"
            "It also names a value whose small error tips a decision, such as the order in a TopK or a Ceil "
            "that gives a length.\n"
            "`measure` tries keeping the node and the steps before it in f32, then the nodes whose rounding "
            "makes up most of the error. "
            "A fix is offered only if it was seen to help. `tune` searches further, and for fewer nodes.",
    .check_graph = mt_check_causes,
};

static const mt_rule kernel_error = {
    .id = "kernel-error",
    .severity = MT_ERROR,
    .summary = "A provider's result is further from what the node's inputs give than its type explains",
    .help =
        "In a run by `measure --on`, the node was compared with an f32 run of itself on the CPU, from the "
        "provider's own inputs. It is over 1% off (8% in bf16), and a narrow sum does not explain that; or "
        "it fails to compile or run. It is a warning where no output shows it.\n"
        "The fix keeps the node in f32, if the provider is right there. `measure` also prints the "
        "`extract` line that cuts the node out for a bug report.",
    .check_graph = mt_check_causes,
};

static const mt_rule *const rules[] = {&overflow,  &sum_overflow,         &kernel_error,
                                       &underflow, &mt_rule_quant_coarse, &mt_rule_quant_saturated,
                                       &drift,     &mt_rule_low_headroom, NULL};

const mt_rule_group mt_rules_measured = {.title = "Measured", .rules = rules};
