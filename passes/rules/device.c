/* What the file shows of how a model will fare on the back end that `--for` names. */
#include "passes/rules/device.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/sums/length.h"
#include "passes/select.h"

/* Its narrow type, or the target if that is what a conversion would give it. */
static mt_dtype type_in_question(const mt_lint *lint, const mt_node *node)
{
    mt_dtype own = mt_value_dtype(mt_node_output(lint->graph, node, 0)), target = lint->options->target;
    return mt_dtype_is_half(own) ? own : own == MT_F32 && mt_dtype_is_half(target) ? target : MT_UNKNOWN;
}

static bool is_narrow_already(const mt_lint *lint, const mt_node *node)
{
    return mt_dtype_is_half(mt_value_dtype(mt_node_output(lint->graph, node, 0)));
}

static const char *way_out(const mt_lint *lint, const mt_node *node)
{
    if (!is_narrow_already(lint, node))
        return mt_arena_printf(lint->arena, "apply convert --to %s --for %s",
                               mt_dtype_name(lint->options->target), lint->options->backend->name);
    return mt_arena_printf(lint->arena, "apply set-precision %s --to f32",
                           mt_quote(lint->arena, mt_node_term(lint->arena, lint->graph, node)));
}

void mt_check_device_kernel(mt_lint *lint, const mt_node *node)
{
    const mt_backend *backend = lint->options->backend;
    mt_dtype dtype = backend ? type_in_question(lint, node) : MT_UNKNOWN;
    if (!dtype || !mt_backend_fails(backend, lint->graph, node, dtype))
        return;
    long long longest = mt_backend_longest_axis(backend, node, dtype);
    mt_finding *finding = mt_report(
        lint, node, NULL, "%s fails on %s in %s%s", backend->title,
        mt_node_label(lint->arena, lint->graph, node), mt_dtype_name(dtype),
        longest ? mt_arena_printf(lint->arena, ": its result is wrong along an axis of over %lld", longest)
                : "");
    finding->fix = way_out(lint, node);
    finding->severity = is_narrow_already(lint, node) ? MT_ERROR : MT_WARNING;
}

static void check_length(mt_lint *lint, const mt_node *node)
{
    const mt_backend *backend = lint->options->backend;
    mt_dtype dtype = backend ? type_in_question(lint, node) : MT_UNKNOWN;
    if (dtype && mt_sum_is_long(backend, lint->graph, node, dtype))
        mt_report(lint, node, NULL, "%s: %s", mt_node_label(lint->arena, lint->graph, node),
                  mt_long_sum_text(lint->arena, backend, lint->graph, node, dtype))
            ->fix = way_out(lint, node);
}

static void check_fallback(mt_lint *lint, const mt_node *node)
{
    const mt_backend *backend = lint->options->backend;
    if (mt_backend_falls_back(backend, lint->graph, node))
        mt_report(lint, node, NULL, "%s will run on the CPU: %s has no %s at opset %lld",
                  mt_node_label(lint->arena, lint->graph, node), backend->title, node->op,
                  (long long)mt_node_opset(lint->graph, node));
}

const mt_rule mt_rule_long_sum = {
    .id = "long-sum",
    .severity = MT_WARNING,
    .summary = "The back end adds up many terms in a narrow type",
    .help =
        "With `check --for`. In f16 a running sum of ones stops at 2,048, and the mean of 4,096 numbers near "
        "100 is inf. A sum is reported if it has over 1,024 terms (128 in bf16), or if the file does not fix "
        "how many. A Softmax may be as many times longer as the back end has threads for it.\n\n"
        "The fix computes the node in f32. Shapes cannot show whether that is needed, nor that a shorter "
        "sum is safe: `measure --for` does.",
    .check_node = check_length,
};

const mt_rule mt_rule_cpu_fallback = {
    .id = "cpu-fallback",
    .severity = MT_NOTE,
    .summary = "The back end has no kernel for a node, and leaves it to the CPU",
    .help =
        "With `check --for webgpu`. The result is right, but the node's floats are copied from the device "
        "and back in each run. Only standard operators on floats are known, and the optimiser may fuse "
        "some of them away: `measure --on` lists what really ran where.",
    .check_node = check_fallback,
};
