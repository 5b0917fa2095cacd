/* Quantisation scales that cannot be right. */
#include "core/analysis/constant.h"
#include "core/analysis/match.h"
#include "core/analysis/quant.h"
#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/infer/popart.h"
#include "core/ops/traits.h"
#include "passes/rewrites/float8/codes.h"
#include "passes/rewrites/float8/dialects.h"
#include "passes/rewrites/float8/rescale.h"
#include "passes/rules/float8/rules.h"
#include "passes/select.h"

#include <math.h>

enum { DEEPLY_SUBNORMAL = 16 }; /* this far below the least normal number, four bits are gone */

const mt_tensor *mt_lint_constant_scale(const mt_lint *lint, const mt_node *node)
{
    const mt_value *scale = mt_node_input(lint->graph, node, MT_SCALE_SLOT);
    if (scale && !scale->tensor && scale->producer)
        mt_lint_looks_far(lint);
    return mt_constant_of(lint->graph, scale, MT_COPIES).tensor;
}

static bool hands_on(const mt_node *reader, size_t slot)
{
    return reader->callee || (slot == 0 && mt_node_has(reader, MT_COPIES | MT_CASTS));
}

const mt_flow *mt_lint_flow_from(mt_lint *lint, const mt_value *weight)
{
    return mt_first_reader(lint->graph, weight, hands_on) ? mt_lint_flow(lint) : NULL;
}

static bool divides_by_scale(const mt_node *reader, size_t slot)
{
    return slot == MT_SCALE_SLOT && mt_is_quantize(reader);
}

/* Block quantisers use negative scales on purpose, and zero for a block of zeros. */
static bool needs_positive_scale(const mt_node *reader, size_t slot)
{
    return mt_takes_scale(reader, slot) && !mt_node_has(reader, MT_BLOCK_SCALED) &&
           !(mt_is_dequantize(reader) && mt_node_int(reader, "block_size", 0) > 0);
}

static mt_route_step to_any_use(const mt_flow *flow, const mt_node *node, size_t slot)
{
    (void)flow;
    if (mt_takes_scale(node, slot))
        return MT_STEP_ARRIVED;
    return mt_node_has(node, MT_COPIES | MT_CASTS) ? MT_STEP_USUAL : MT_STEP_STOP;
}

/* The weight, or the copy of it that the node reads. */
static const mt_value *scale_read_by(const mt_graph *graph, const mt_node *node, const mt_value *weight)
{
    const mt_value *copy = weight;
    for (size_t slot = node->input_count; slot-- > 0;) {
        const mt_value *input = mt_node_input(graph, node, slot);
        if (input == weight)
            return weight;
        if (input && !input->tensor && mt_takes_scale(node, slot))
            copy = input;
    }
    return copy;
}

/* The node that takes the weight, or a copy of it, in a way that `accepts`. Of the copies only the nearest
 * that is a scale is asked. */
static const mt_node *scale_reader(mt_lint *lint, const mt_value *weight,
                                   bool (*accepts)(const mt_node *reader, size_t slot))
{
    const mt_node *reader = mt_first_reader(lint->graph, weight, accepts);
    const mt_flow *flow = reader ? NULL : mt_lint_flow_from(lint, weight);
    if (!flow)
        return reader;
    reader = mt_route_end(flow, weight, &(mt_pattern){MT_FORWARD, .guide = to_any_use});
    return reader ? mt_first_reader(lint->graph, scale_read_by(lint->graph, reader, weight), accepts) : NULL;
}

static bool shares_scale(const mt_graph *graph, const mt_node *first, const mt_node *second)
{
    return mt_node_input(graph, first, MT_SCALE_SLOT) == mt_node_input(graph, second, MT_SCALE_SLOT) &&
           mt_node_int(first, "axis", 1) == mt_node_int(second, "axis", 1) &&
           mt_node_int(first, "block_size", 0) == mt_node_int(second, "block_size", 0);
}

static void check_scale_value(mt_lint *lint, const mt_value *weight)
{
    const mt_tensor *tensor = weight->tensor;
    if (!mt_tensor_has_stats(tensor) || !tensor->count)
        return;
    const mt_node *reader = scale_reader(lint, weight, mt_takes_scale);
    if (!reader)
        return;
    mt_range stats = mt_tensor_range(tensor);
    const mt_node *strict = scale_reader(lint, weight, needs_positive_scale);
    const mt_node *divider = scale_reader(lint, weight, divides_by_scale);
    const char *fault = NULL;
    if (stats.nan || stats.inf)
        fault = stats.nan ? "NaN, and so will its results" : "inf, so its results are 0, inf or NaN";
    else if (stats.zero && divider)
        fault = "0, which it divides by";
    else if (stats.zero && strict)
        fault = "0, which erases the data";
    else if (stats.min < 0 && strict)
        fault = mt_arena_printf(lint->arena, "%s, which flips signs", mt_number_text(stats.min).chars);
    else if (!mt_node_has(reader, MT_BLOCK_SCALED) &&
             stats.min_magnitude < mt_dtype_row(tensor->dtype)->min_normal / DEEPLY_SUBNORMAL)
        fault = mt_arena_printf(lint->arena, "%s, a subnormal %s with few digits left",
                                mt_number_text(stats.min_magnitude).chars, mt_dtype_name(tensor->dtype));
    reader = divider ? divider : reader;
    if (!fault)
        return;
    const mt_value *scale = scale_read_by(lint->graph, reader, weight);
    const char *source = scale == weight ? "" : mt_arena_printf(lint->arena, ", from '%s',", weight->name);
    mt_finding *finding = mt_report(
        lint, reader, weight, "%s: its scale '%s'%s holds %s; expected finite, normal numbers above 0",
        mt_node_label(lint->arena, lint->graph, reader), scale->name, source, fault);
    if (mt_can_refit_scale(lint->graph, reader) || mt_can_match_scale(lint->graph, reader))
        finding->fix = MT_RESCALE;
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

static bool check_fit(mt_lint *lint, const mt_quant *quant)
{
    const mt_node *node = quant->node;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    const char *misfit = node->fault ? NULL : mt_quant_misfit(arena, quant);
    if (misfit) {
        mt_finding *finding =
            mt_report(lint, node, quant->scale, "%s: %s", mt_node_label(arena, lint->graph, node), misfit);
        const mt_type *scale = quant->scale ? quant->scale->type : NULL;
        const mt_type *data = mt_quant_type(arena, quant);
        int64_t axis = mt_quant_axis(quant, data->rank);
        if (quant->wide && !quant->block && mt_type_rank(scale) == 1 && scale->dims[0].size > 1 &&
            (axis < 0 || data->dims[axis].size != scale->dims[0].size))
            finding->fix = axis_fix(lint, node, data, scale->dims[0].size);
    }
    mt_scratch_close(&scratch);
    return misfit != NULL;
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
    const mt_node *source = mt_input_producer(graph, node, 0);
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

static void check_quantiser(mt_lint *lint, const mt_quant *quant)
{
    const mt_node *node = quant->node, *source = mt_input_producer(lint->graph, node, 0);
    bool paired = mt_is_dequantize(node) && mt_is_quantize(source);
    if (paired && shares_scale(lint->graph, source, node))
        return; /* whatever is wrong was said of the first */
    if (!check_fit(lint, quant) && paired)
        check_pair(lint, source, node);
}

static void check_scale_use(mt_lint *lint, const mt_node *node)
{
    mt_quant quant;
    for (size_t i = 0; mt_quant_at(lint->graph, node, i, &quant); i++) {
        if (quant.second_scale || mt_node_has(node, MT_INTEGER_SUMS))
            mt_lint_looks_far(lint);
        if (quant.role != MT_QUANT_BIAS && quant.scale_kind != MT_SCALE_LOG2)
            check_quantiser(lint, &quant);
    }
    check_log2_pair(lint, node);
    check_gemm_scales(lint, node);
}

const mt_rule mt_rule_quant_scale = {
    .id = "quant-scale",
    .severity = MT_WARNING,
    .summary = "A quantisation scale is not a positive number, or does not fit its use",
    .help = "The rule looks at the constant scales of every quantised operator, in any domain. It reports a "
            "scale "
            "that is NaN, inf, zero, negative or deeply subnormal; scales, zero points, blocks and an axis "
            "that do not fit the data's shape; a pair whose two scales differ; a PopART round "
            "trip that repeats its exponent instead of negating it; and a GemmFloat8 with one scale of two. "
            "A scale is followed through Identity, Cast and the calls of functions. Weights in blocks "
            "may have negative and zero scales.\n\n"
            "Example: a scale of 1e-9 becomes 0 when a model is converted to f16.\n\n"
            "Where the file shows the right scale, the fix is fp8-rescale, or set-attr for a wrong axis. "
            "Otherwise 'apply set-value NAME NUMBER' gives the scale a new value.",
    .scans_weights = true,
    .check_node = check_scale_use,
    .check_value = check_scale_value,
};
