/* Quantisation scales that cannot be right. */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/infer/popart.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/float8/copies.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rules/float8/rules.h"
#include "passes/select.h"

#include <math.h>

enum { DEEPLY_SUBNORMAL = 16 }; /* this far below the least normal number, four bits are gone */

const mt_tensor *mt_lint_constant_scale(const mt_lint *lint, const mt_node *node)
{
    const mt_value *scale = mt_node_input(lint->graph, node, MT_SCALE_SLOT);
    if (scale && !scale->tensor && scale->producer)
        mt_lint_looks_far(lint);
    return mt_copied_constant(lint->graph, scale);
}

/* Block quantisers use negative scales on purpose, and zero for a block of zeros. */
static bool needs_positive_scale(const mt_node *reader, size_t slot)
{
    return mt_takes_scale(reader, slot) &&
           !(mt_is_dequantize(reader) && mt_node_int(reader, "block_size", 0) > 0);
}

static bool divides_by_scale(const mt_node *reader, size_t slot)
{
    return slot == MT_SCALE_SLOT && mt_is_quantize(reader);
}

static bool shares_scale(const mt_graph *graph, const mt_node *first, const mt_node *second)
{
    return mt_node_input(graph, first, MT_SCALE_SLOT) == mt_node_input(graph, second, MT_SCALE_SLOT) &&
           mt_node_int(first, "axis", 1) == mt_node_int(second, "axis", 1);
}

/* `scale` is the weight or a copy of it. Says whether it reported. */
static bool check_scale_copy(mt_lint *lint, const mt_value *weight, const mt_value *scale)
{
    const mt_tensor *tensor = weight->tensor;
    const mt_node *reader = mt_first_reader(lint->graph, scale, mt_takes_scale);
    if (!reader || !mt_tensor_has_stats(tensor) || !tensor->count)
        return false;
    mt_stats stats;
    mt_tensor_stats(tensor, &stats);
    const mt_node *strict = mt_first_reader(lint->graph, scale, needs_positive_scale);
    const mt_node *divider = mt_first_reader(lint->graph, scale, divides_by_scale);
    const char *fault = NULL;
    if (stats.nan || stats.inf)
        fault = stats.nan ? "NaN, and so will its results" : "inf, so its results are 0, inf or NaN";
    else if (stats.zero && divider)
        fault = "0, which it divides by";
    else if (stats.zero && strict)
        fault = "0, which erases the data";
    else if (stats.min < 0 && strict)
        fault = mt_arena_printf(lint->arena, "%s, which flips signs", mt_number_text(stats.min).chars);
    else if (stats.min_magnitude < mt_dtype_row(tensor->dtype)->min_normal / DEEPLY_SUBNORMAL)
        fault = mt_arena_printf(lint->arena, "%s, a subnormal %s with few digits left",
                                mt_number_text(stats.min_magnitude).chars, mt_dtype_name(tensor->dtype));
    reader = divider ? divider : reader;
    if (!fault)
        return false;
    const char *source = scale == weight ? "" : mt_arena_printf(lint->arena, ", from '%s',", weight->name);
    mt_finding *finding = mt_report(
        lint, reader, weight, "%s: its scale '%s'%s holds %s; expected finite, normal numbers above 0",
        mt_node_label(lint->arena, lint->graph, reader), scale->name, source, fault);
    if (mt_can_refit_scale(lint->graph, reader) || mt_can_match_scale(lint->graph, reader))
        finding->fix = MT_RESCALE;
    return true;
}

static void check_scale_value(mt_lint *lint, const mt_value *weight)
{
    if (!weight->tensor || !mt_dtype_is_float(weight->tensor->dtype))
        return;
    if (check_scale_copy(lint, weight, weight) || !mt_is_handed_on(lint->graph, weight))
        return;
    mt_lint_looks_far(lint);
    mt_scratch scratch;
    mt_id_list copies = mt_copies_of(mt_scratch_open(&scratch), lint->graph, weight);
    for (size_t i = 1; i < copies.count; i++)
        if (check_scale_copy(lint, weight, mt_graph_value(lint->graph, copies.items[i])))
            break;
    mt_scratch_close(&scratch);
}

/* Where just one axis has the scale's length, that one was meant. A pair moves together. */
static const char *axis_fix(const mt_lint *lint, const mt_node *node, const mt_type *data, int64_t length)
{
    int32_t axis = 0, matches = 0;
    for (int32_t i = 0; i < data->rank; i++) {
        axis = data->dims[i].size == length ? i : axis;
        matches += data->dims[i].size == length;
    }
    if (matches != 1)
        return NULL;
    mt_text terms = {.arena = lint->arena};
    mt_text_add(&terms, mt_node_term(lint->arena, lint->graph, node));
    const mt_value *coded = mt_is_quantize(node) ? mt_node_output(lint->graph, node, 0) : NULL;
    for (size_t i = 0; coded && i < coded->use_count; i++) {
        const mt_node *reader = mt_graph_node(lint->graph, coded->uses[i].node);
        if (mt_is_dequantize(reader) && shares_scale(lint->graph, node, reader))
            mt_text_printf(&terms, ",%s", mt_node_term(lint->arena, lint->graph, reader));
    }
    const char *nodes = mt_text_string(&terms);
    return mt_arena_printf(lint->arena, "apply set-attr %s%s axis %d", *nodes == '-' ? "-- " : "",
                           mt_quote(lint->arena, nodes), axis);
}

static bool check_scale_length(mt_lint *lint, const mt_node *node)
{
    const mt_value *data = mt_node_input(lint->graph, node, 0);
    const mt_value *scale = mt_node_input(lint->graph, node, MT_SCALE_SLOT);
    if (!data || !scale || node->fault || mt_type_rank(scale->type) != 1 ||
        mt_node_int(node, "block_size", 0))
        return false;
    int64_t axis = mt_scale_axis(node, mt_type_rank(data->type)), length = scale->type->dims[0].size;
    if (axis < 0 || length <= 1 || data->type->dims[axis].size < 0 || data->type->dims[axis].size == length)
        return false;
    mt_report(lint, node, scale, "%s: its scale '%s' has %lld elements, but axis %lld of '%s' has %lld",
              mt_node_label(lint->arena, lint->graph, node), scale->name, (long long)length, (long long)axis,
              data->name, (long long)data->type->dims[axis].size)
        ->fix = axis_fix(lint, node, data->type, length);
    return true;
}

/* The first place at which two sound scales differ by more than f16's rounding. */
static bool find_difference(const mt_tensor *a, const mt_tensor *b, double *in_a, double *in_b)
{
    if (!a || !b || a == b || a->count != b->count || a->count > MT_MAX_AUDITED_SCALES)
        return false;
    for (uint64_t i = 0; i < a->count; i++) {
        *in_a = mt_tensor_at(a, i);
        *in_b = mt_tensor_at(b, i);
        if (*in_a > 0 && *in_b > 0 && isfinite(*in_a + *in_b) && !mt_scales_agree(*in_a, *in_b))
            return true;
    }
    return false;
}

static void check_pair(mt_lint *lint, const mt_node *first, const mt_node *second)
{
    const mt_value *out = mt_node_input(lint->graph, second, MT_SCALE_SLOT);
    double divisor, factor;
    if (!find_difference(mt_lint_constant_scale(lint, first), mt_lint_constant_scale(lint, second), &divisor,
                         &factor))
        return;
    mt_finding *finding = mt_report(
        lint, second, out, "%s multiplies by %s what %s divided by %s, so values change by a factor of %s",
        mt_node_label(lint->arena, lint->graph, second), mt_number_text(factor).chars,
        mt_node_label(lint->arena, lint->graph, first), mt_number_text(divisor).chars,
        mt_number_text(factor / divisor).chars);
    if (mt_can_match_scale(lint->graph, second))
        finding->fix = MT_RESCALE;
}

/* Both of PopART's casts multiply, so the way back needs the opposite exponent. */
static void check_log2_pair(mt_lint *lint, const mt_node *node)
{
    const mt_graph *graph = lint->graph;
    int exponent = mt_repeated_exponent(graph, node);
    if (!exponent)
        return;
    const mt_node *source = mt_value_producer(graph, mt_node_input(graph, node, 0));
    mt_finding *finding = mt_report(lint, node, mt_log2_scale_of(graph, node),
                                    "%s multiplies by 2^%d again after %s; expected %d to undo it",
                                    mt_node_label(lint->arena, graph, node), exponent,
                                    mt_node_label(lint->arena, graph, source), -exponent);
    if (mt_log2_scale_fits(-exponent))
        finding->fix = MT_RESCALE;
}

static void check_gemm_scales(mt_lint *lint, const mt_node *node)
{
    size_t missing = mt_missing_gemm_scale(lint->graph, node);
    if (!missing)
        return;
    bool has_a = missing == MT_GEMM_SCALE_B;
    mt_report(lint, node, mt_node_input(lint->graph, node, has_a ? MT_GEMM_SCALE_A : MT_GEMM_SCALE_B),
              "%s has only %s; its kernel wants scaleA and scaleB together",
              mt_node_label(lint->arena, lint->graph, node), has_a ? "scaleA" : "scaleB")
        ->fix = MT_RESCALE;
}

static void check_quantiser(mt_lint *lint, const mt_node *node)
{
    const mt_node *source = mt_value_producer(lint->graph, mt_node_input(lint->graph, node, 0));
    bool paired = mt_is_dequantize(node) && mt_is_quantize(source);
    if (paired && shares_scale(lint->graph, source, node))
        return; /* whatever is wrong was said of the first */
    if (!check_scale_length(lint, node) && paired)
        check_pair(lint, source, node);
}

static void check_scale_use(mt_lint *lint, const mt_node *node)
{
    if (mt_is_quantize(node) || mt_is_dequantize(node))
        check_quantiser(lint, node);
    check_log2_pair(lint, node);
    check_gemm_scales(lint, node);
}

const mt_rule mt_rule_quant_scale = {
    .id = "quant-scale",
    .severity = MT_WARNING,
    .summary = "A quantisation scale is not a positive number, or does not fit its use",
    .help = "The rule looks at the constant scales of QuantizeLinear, DequantizeLinear (integer ones too), "
            "TensorRT's pair and GemmFloat8. It reports a scale that is NaN, inf, zero, negative or deeply "
            "subnormal; one whose length is not its axis's; a pair whose two scales differ; a PopART round "
            "trip that repeats its exponent instead of negating it; and a GemmFloat8 with one scale of two. "
            "A scale is followed through Identity, Cast and the calls of functions. Blocked DequantizeLinear "
            "may have negative and zero scales.\n\n"
            "Example: a scale of 1e-9 becomes 0 when a model is converted to f16.\n\n"
            "Where the file shows the right scale, the fix is fp8-rescale, or set-attr for a wrong axis. "
            "Otherwise 'apply set-value NAME NUMBER' gives the scale a new value.",
    .scans_weights = true,
    .check_node = check_scale_use,
    .check_value = check_scale_value,
};
