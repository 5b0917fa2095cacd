/* What a run with true rounding showed. These rules are silent until `measure` has run on the snapshot. */
#include "passes/measure/blame/keep.h"
#include "passes/rules/groups.h"
#include "passes/rules/headroom.h"

enum { MOST_FIXES = 50 }; /* each costs a walk of the graph; the findings beyond them get none of their own */

static const void *find_causes(mt_lint *lint)
{
    mt_causes *causes = MT_NEW(lint->arena, mt_causes);
    *causes = mt_causes_find(lint->arena, lint->options->measurement);
    return causes;
}

/* A what-if is fixed by a conversion, which can be made only once, so that must keep all that does harm. */
static const char *fix_for(mt_lint *lint, const mt_causes *causes, const mt_cause *cause)
{
    const mt_measurement *measurement = lint->options->measurement;
    mt_scratch scratch;
    mt_keep keep = mt_keep_new(mt_scratch_open(&scratch), lint->graph);
    for (size_t i = 0; measurement->as && i < causes->count && causes->items[i].harmful; i++)
        mt_keep_cause(&keep, measurement, &causes->items[i]);
    mt_keep_cause(&keep, measurement, cause);
    const char *fix = mt_dtype_is_float8(measurement->values[cause->value->id]->rounded_to)
                          ? NULL
                          : mt_keep_fix(&keep, measurement);
    fix = fix ? mt_arena_strdup(lint->arena, fix) : NULL;
    mt_scratch_close(&scratch);
    return fix;
}

static void report_causes(mt_lint *lint, mt_cause_kind kind)
{
    const mt_measurement *measurement = lint->options->measurement;
    if (!measurement || measurement->graph != lint->graph)
        return;
    const mt_causes *causes = mt_lint_shared(lint, find_causes);
    for (size_t i = 0; i < causes->count; i++) {
        const mt_cause *cause = &causes->items[i];
        if (cause->kind != kind)
            continue;
        const char *fix = i < MOST_FIXES ? fix_for(lint, causes, cause) : NULL;
        mt_finding *finding =
            mt_report(lint, NULL, cause->value, "'%s' %s", cause->value->name, cause->message);
        finding->fix = fix;
        if (!cause->harmful)
            finding->severity = MT_WARNING;
    }
}

static void check_overflow(mt_lint *lint)
{
    report_causes(lint, MT_CAUSE_OVERFLOW);
}

static void check_underflow(mt_lint *lint)
{
    report_causes(lint, MT_CAUSE_UNDERFLOW);
}

static void check_drift(mt_lint *lint)
{
    report_causes(lint, MT_CAUSE_DRIFT);
}

static const mt_rule overflow = {
    .id = "overflow",
    .severity = MT_ERROR,
    .summary = "A measured value leaves its type's range",
    .help = "In a run by `measure`, finite elements rounded to inf, or to NaN in a type without inf. It is "
            "an error where "
            "the damage can be followed to an output, and a warning where it cannot, as for a mask that a "
            "Softmax absorbs.\n"
            "The fix keeps the value's producer and readers in f32, up to the node whose result fits again. "
            "There is none "
            "when the value is itself a narrow input or output of the model: widen that with `set-io-type` "
            "first.",
    .check_graph = check_overflow,
};

static const mt_rule underflow = {
    .id = "underflow",
    .severity = MT_ERROR,
    .summary = "A measured value vanishes in its type",
    .help = "In a run by `measure`, elements rounded to zero, and that matters: the value lost over 5% of "
            "itself, or the node "
            "that divides by it or takes its root or logarithm went wrong. It is a warning where no output "
            "shows it.\n"
            "The fix keeps the value's producer and readers in f32.",
    .check_graph = check_underflow,
};

static const mt_rule drift = {
    .id = "drift",
    .severity = MT_WARNING,
    .summary = "A node adds much of a measured output's error",
    .help = "In a run by `measure`, an output is over 5% off, and this node is where the error grows, with "
            "no overflow or "
            "underflow to explain it. Such a node mostly magnifies the rounding of its inputs: the cosine of "
            "a large angle, "
            "or the difference of two close numbers.\n"
            "The fix keeps the node and the three steps before it in f32. Where that is not enough, `tune` "
            "searches further.",
    .check_graph = check_drift,
};

static const mt_rule *const rules[] = {&overflow, &underflow, &drift, &mt_rule_low_headroom, NULL};

const mt_rule_group mt_rules_measured = {.title = "Measured", .rules = rules};
