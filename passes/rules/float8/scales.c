/* Quantisation scales that cannot be right. */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/infer/scaled.h"
#include "passes/rewrites/float8/float8.h"
#include "passes/rules/float8/audit.h"
#include "passes/select.h"

#include <math.h>

enum { GEMM_SCALE_A = 3, GEMM_SCALE_B = 4 };
enum { DEEPLY_SUBNORMAL = 16 }; /* this far below the least normal number, four bits are gone */

int64_t mt_scale_axis(const mt_node *node, int64_t rank)
{
    int64_t axis = mt_node_int(node, "axis", 1);
    return axis < -rank || axis >= rank ? -1 : axis < 0 ? axis + rank : axis;
}

const char *mt_set_scale_fix(const mt_lint *lint, const mt_value *value, double number)
{
    const char *operand = mt_quote(lint->arena, mt_value_operand(lint->arena, lint->graph, value));
    return mt_arena_printf(lint->arena, "apply set-value %s%s %.9g", *value->name == '-' ? "-- " : "",
                           operand, number);
}

static bool takes_scale(const mt_node *reader, size_t slot)
{
    if (mt_node_is_in(reader, MT_MICROSOFT, "GemmFloat8"))
        return slot >= GEMM_SCALE_A;
    return slot == MT_SCALE_SLOT && (mt_is_quantize(reader) || mt_is_dequantize(reader));
}

/* Block quantisers use negative scales on purpose, and zero for a block of zeros. */
static bool needs_positive_scale(const mt_node *reader, size_t slot)
{
    return takes_scale(reader, slot) &&
           !(mt_is_dequantize(reader) && mt_node_int(reader, "block_size", 0) > 0);
}

static bool divides_by_scale(const mt_node *reader, size_t slot)
{
    return slot == MT_SCALE_SLOT && mt_is_quantize(reader);
}

static void check_scale_value(mt_lint *lint, const mt_value *scale)
{
    const mt_tensor *tensor = scale->tensor;
    const mt_node *reader = tensor ? mt_first_reader(lint->graph, scale, takes_scale) : NULL;
    if (!reader || !mt_tensor_has_stats(tensor) || !tensor->count)
        return;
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
    if (fault)
        mt_report(lint, reader, scale, "%s: its scale '%s' holds %s; expected finite, normal numbers above 0",
                  mt_node_label(lint->arena, lint->graph, reader), scale->name, fault);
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
              data->name, (long long)data->type->dims[axis].size);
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
        if (*in_a > 0 && *in_b > 0 && isfinite(*in_a + *in_b) && fabs(*in_b / *in_a - 1) > 0.01)
            return true;
    }
    return false;
}

static void check_pair(mt_lint *lint, const mt_node *first, const mt_node *second)
{
    const mt_value *in = mt_node_input(lint->graph, first, MT_SCALE_SLOT);
    const mt_value *out = mt_node_input(lint->graph, second, MT_SCALE_SLOT);
    double divisor, factor;
    if (!find_difference(mt_value_constant(lint->graph, in), mt_value_constant(lint->graph, out), &divisor,
                         &factor))
        return;
    mt_finding *finding = mt_report(
        lint, second, out, "%s multiplies by %s what %s divided by %s, so values change by a factor of %s",
        mt_node_label(lint->arena, lint->graph, second), mt_number_text(factor).chars,
        mt_node_label(lint->arena, lint->graph, first), mt_number_text(divisor).chars,
        mt_number_text(factor / divisor).chars);
    if (out->tensor->count == 1 && out->use_count == 1)
        finding->fix = mt_set_scale_fix(lint, out, divisor);
}

/* Both of PopART's casts multiply, so the way back needs the opposite exponent. */
static void check_log2_pair(mt_lint *lint, const mt_node *first, const mt_node *second)
{
    const mt_value *out = mt_log2_scale_of(lint->graph, second);
    double there, back;
    if (!mt_value_scalar(lint->graph, mt_log2_scale_of(lint->graph, first), &there) ||
        !mt_value_scalar(lint->graph, out, &back) || there != back || there == 0 ||
        !mt_log2_scale_fits(there))
        return;
    mt_finding *finding =
        mt_report(lint, second, out, "%s multiplies by 2^%.0f again after %s; expected %.0f to undo it",
                  mt_node_label(lint->arena, lint->graph, second), back,
                  mt_node_label(lint->arena, lint->graph, first), -there);
    if (out->use_count == 1 && mt_log2_scale_fits(-there))
        finding->fix = mt_set_scale_fix(lint, out, -there);
}

static void check_scale_use(mt_lint *lint, const mt_node *node)
{
    const mt_graph *graph = lint->graph;
    if (mt_is_quantize(node) || mt_is_dequantize(node)) {
        const mt_node *source = mt_value_producer(graph, mt_node_input(graph, node, 0));
        bool paired = mt_is_dequantize(node) && mt_is_quantize(source);
        if (paired &&
            mt_node_input(graph, source, MT_SCALE_SLOT) == mt_node_input(graph, node, MT_SCALE_SLOT) &&
            mt_node_int(source, "axis", 1) == mt_node_int(node, "axis", 1))
            return; /* whatever is wrong was said of the first */
        if (!check_scale_length(lint, node) && paired)
            check_pair(lint, source, node);
    } else if (mt_node_is_in(node, MT_GRAPHCORE, "CastThenPow2Scale")) {
        const mt_node *source = mt_value_producer(graph, mt_node_input(graph, node, 0));
        if (mt_node_is_in(source, MT_GRAPHCORE, "Pow2ScaleThenCast"))
            check_log2_pair(lint, source, node);
    } else if (mt_node_is_in(node, MT_MICROSOFT, "GemmFloat8")) {
        const mt_value *a = mt_node_input(graph, node, GEMM_SCALE_A),
                       *b = mt_node_input(graph, node, GEMM_SCALE_B);
        if (!a != !b)
            mt_report(lint, node, a ? a : b, "%s has only %s; its kernel wants scaleA and scaleB together",
                      mt_node_label(lint->arena, lint->graph, node), a ? "scaleA" : "scaleB");
    }
}

const mt_rule mt_rule_quant_scale = {
    .id = "quant-scale",
    .severity = MT_WARNING,
    .summary = "A quantisation scale is not a positive number, or does not fit its use",
    .help = "The rule looks at the constant scales of QuantizeLinear, DequantizeLinear (integer ones too), "
            "TensorRT's pair and GemmFloat8. It reports a scale that is NaN, inf, zero, negative or deeply "
            "subnormal; one whose length is not its axis's; a pair whose two scales differ; a PopART round "
            "trip that repeats its exponent instead of negating it; and a GemmFloat8 with one scale of two. "
            "Blocked DequantizeLinear may have negative and zero scales.\n\n"
            "Example: a scale of 1e-9 becomes 0 when a model is converted to f16.\n\n"
            "'apply set-value NAME NUMBER' gives the scale a new value, and is the fix where the file shows "
            "which.",
    .scans_weights = true,
    .check_node = check_scale_use,
    .check_value = check_scale_value,
};
