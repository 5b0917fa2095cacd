#include "passes/rules/damaged_weights.h"

#include "core/analysis/match.h"
#include "core/analysis/quant.h"
#include "core/base/text.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/ops/traits.h"
#include "passes/hazards/hazards.h"

#include <inttypes.h>
#include <math.h>

/* Converters clamp to these. onnxconverter-common's floor of 1e-7 is stored in f16 as 2^-23. */
static const double usual_ceilings[] = {10000, 65504};
static const double usual_floor = 0x1p-23;
enum { FLOOR_BIN = MT_HISTOGRAM_BIAS - 24, PILE = 4, CHANCE = 3, BLOCK = 1024, FEWEST_TELLING = 8 };

static const char start_again[] = "; convert the original model instead";

static mt_finding *report(mt_lint *lint, const mt_value *weight, const char *what, const char *advice)
{
    const mt_node *reader = mt_first_real_reader(mt_lint_flow(lint), weight);
    bool is_dead = !mt_value_is_used(weight) && !weight->is_input;
    mt_finding *finding =
        mt_report(lint, reader, weight, "'%s' %s; %s%s", weight->name, what,
                  mt_readers_text(lint->arena, lint->graph, weight, reader), is_dead ? "" : advice);
    finding->fix = is_dead ? "apply prune" : NULL;
    return finding;
}

/* As a bound, a fill or a value to compare with, an extreme is what the author meant. */
static bool is_a_bound_or_fill(const mt_flow *flow, const mt_value *weight)
{
    const mt_node *reader = mt_first_real_reader(flow, weight);
    return !reader || reader->body_count || mt_node_has(reader, MT_CHOOSES | MT_CLAMPS | MT_COMPARES);
}

/* ---- NaN and inf */

static const mt_tensor *stored_part(const mt_tensor *tensor)
{
    return tensor->storage == MT_STORED_SPARSE ? tensor->source : tensor;
}

static double first_infinity(const mt_tensor *tensor)
{
    double element = 0;
    for (uint64_t i = 0; i < stored_part(tensor)->count && !isinf(element); i++)
        element = mt_tensor_at(stored_part(tensor), i);
    return element;
}

static mt_route_step to_harm(const mt_flow *flow, const mt_node *reader, size_t slot)
{
    mt_traits traits = mt_meaning_of(reader)->traits;
    mt_operand_role role = mt_node_role(reader, slot);
    if (role == MT_UNREAD || ((traits & MT_CURVE) && (traits & MT_BOUNDED) && role != MT_UNIT))
        return MT_STEP_STOP;
    bool passes = (traits & (MT_ADDS | MT_SIGNS)) || mt_forwards(flow->graph, reader, slot);
    for (size_t i = 0; passes && i < reader->output_count; i++) {
        const mt_value *result = mt_node_output(flow->graph, reader, i);
        passes = !result || result->scope != MT_MAIN || !result->output_count;
    }
    return passes ? MT_STEP_ON : MT_STEP_ARRIVED;
}

/* Sigmoid(inf) is 1: a detector marks the anchors that are not valid in that way. */
static bool is_only_squashed(const mt_flow *flow, const mt_value *weight)
{
    return !weight->output_count && !mt_route_end(flow, weight, &(mt_pattern){.guide = to_harm}) &&
           mt_route_end(flow, weight, &(mt_pattern){.goal = MT_CURVE, .through = MT_ADDS | MT_SIGNS});
}

static bool infinities_are_meant(const mt_flow *flow, const mt_value *weight, const mt_range *range)
{
    const mt_node *reader = mt_first_real_reader(flow, weight);
    bool has_other_numbers = range->inf + range->zero != range->count;
    if (is_a_bound_or_fill(flow, weight))
        return reader || !has_other_numbers;
    if (is_only_squashed(flow, weight))
        return true;
    if (has_other_numbers || mt_node_has(reader, MT_NORMALISES | MT_PRODUCT | MT_DIVIDES | MT_POWERS))
        return false;
    double fill = first_infinity(weight->tensor);
    if (mt_node_is(reader, "Mul")) /* never meant, but this one is mask-overflow's to report */
        return range->count == 1 && mt_dtype_is_half(weight->tensor->dtype) && fill < 0;
    return mt_is_mask_fill(flow, weight, fill);
}

static void check_finite(mt_lint *lint, const mt_value *weight)
{
    mt_range range = mt_tensor_range(weight->tensor);
    if (mt_first_reader(lint->graph, weight, mt_takes_scale)) /* see quant-scale */
        return;
    bool nan_is_meant = range.nan == range.count && is_a_bound_or_fill(mt_lint_flow(lint), weight);
    uint64_t nan =
        nan_is_meant || mt_dtype_is_float8(weight->tensor->dtype) ? 0 : range.nan; /* see fp8-nan */
    uint64_t inf = range.inf && !infinities_are_meant(mt_lint_flow(lint), weight, &range) ? range.inf : 0;
    if (!nan && !inf)
        return;

    mt_text what = {.arena = lint->arena};
    mt_text_add(&what, "holds ");
    if (nan)
        mt_text_printf(&what, "%" PRIu64 " NaN%s", nan, inf ? " and " : "");
    if (inf)
        mt_text_printf(&what, "%" PRIu64 " inf", inf);
    mt_text_printf(&what, " in %" PRIu64 " element%s", range.count, mt_plural(range.count));
    bool overflowed = inf && weight->tensor->dtype == MT_F16;
    if (overflowed)
        mt_text_add(&what, ", as values beyond 65504 become in f16");
    report(lint, weight, mt_text_string(&what),
           overflowed ? start_again : "; export the model again from sound weights");
}

static bool is_not_finite(const mt_lint *lint, const mt_value *value)
{
    (void)lint;
    if (!mt_tensor_has_stats(value->tensor))
        return false;
    mt_range range = mt_tensor_range(value->tensor);
    return range.nan || range.inf;
}

static void check_nonfinite(mt_lint *lint)
{
    mt_id_list weights = mt_lint_values(lint, is_not_finite);
    for (size_t i = 0; i < weights.count; i++)
        check_finite(lint, mt_graph_value(lint->graph, weights.items[i]));
}

/* ---- Clamping */

/* How many elements are at the ceiling, if that is a pile: more than twice as many as one f16 step below. */
static uint64_t pile_at_ceiling(const mt_tensor *tensor, double ceiling)
{
    double below = ceiling - ldexp(1, ilogb(ceiling) - mt_dtype_row(MT_F16)->mantissa_bits);
    const mt_tensor *stored = stored_part(tensor);
    uint64_t at = 0, next = 0;
    float values[BLOCK];
    for (uint64_t first = 0; first < stored->count; first += BLOCK) {
        size_t count = stored->count - first < BLOCK ? (size_t)(stored->count - first) : BLOCK;
        mt_tensor_read(stored, first, count, MT_F32, values);
        for (size_t i = 0; i < count; i++) {
            at += fabsf(values[i]) == ceiling;
            next += fabsf(values[i]) == below;
        }
    }
    return at > 2 * next ? at : 0;
}

/* -10000 is the classic mask, and 10000 the base of most position encodings. */
static bool is_round_on_purpose(const mt_flow *flow, const mt_value *weight, const mt_range *range)
{
    double peak = mt_range_peak(range);
    if (range->min_magnitude != peak)
        return false;
    return is_a_bound_or_fill(flow, weight) || mt_is_mask_fill(flow, weight, range->min < 0 ? -peak : peak) ||
           (range->count == 1 && mt_node_has(mt_first_real_reader(flow, weight), MT_POWERS | MT_EXPONENTIAL));
}

static bool reaches_ceiling(const mt_range *range)
{
    return mt_range_peak(range) == usual_ceilings[0] || mt_range_peak(range) == usual_ceilings[1];
}

static bool check_ceiling(mt_lint *lint, const mt_value *weight, const mt_range *range)
{
    double peak = mt_range_peak(range);
    if (!reaches_ceiling(range) || is_round_on_purpose(mt_lint_flow(lint), weight, range))
        return false;
    uint64_t pile = pile_at_ceiling(weight->tensor, peak);
    if (!pile)
        return false;
    mt_text what = {.arena = lint->arena};
    if (range->count == 1)
        mt_text_add(&what, "is");
    else
        mt_text_printf(&what, "has %" PRIu64 " of %" PRIu64 " values at", pile, range->count);
    mt_text_printf(&what, " exactly %.0f, where converters clamp larger ones", peak);
    report(lint, weight, mt_text_string(&what), start_again);
    return true;
}

/* A handful at the floor may be chance. Rounding spreads small values evenly over the subnormals, and the bin
 * above the floor's holds two of them.
 */
static void check_floor(mt_lint *lint, const mt_value *weight)
{
    mt_stats stats;
    mt_tensor_stats(weight->tensor, &stats);
    uint64_t pile = stats.histogram[FLOOR_BIN];
    if (pile <= PILE * (stats.histogram[FLOOR_BIN + 1] + CHANCE))
        return;
    const char *what = mt_arena_printf(
        lint->arena, "has %" PRIu64 " of %" PRIu64 " values at 1e-7, where converters clamp smaller ones",
        pile, stats.count);
    report(lint, weight, what, "")->severity = MT_NOTE;
}

static bool fits_f16(const mt_tensor *tensor)
{
    const mt_tensor *stored = stored_part(tensor);
    double values[BLOCK];
    for (uint64_t first = 0; first < stored->count; first += BLOCK) {
        size_t count = stored->count - first < BLOCK ? (size_t)(stored->count - first) : BLOCK;
        mt_tensor_read(stored, first, count, MT_F64, values);
        for (size_t i = 0; i < count; i++)
            if (isfinite(values[i]) && mt_round(MT_F16, values[i], MT_OVERFLOW) != values[i])
                return false;
    }
    return true;
}

/* Many different numbers do not all fit f16 by chance. */
static bool shows_f16(const mt_graph *graph, const mt_value *value)
{
    const mt_node *cast = mt_value_producer(graph, value);
    if (mt_node_casts(cast))
        value = mt_node_input(graph, cast, 0);
    const mt_tensor *tensor = value ? value->tensor : NULL;
    if (mt_value_dtype(value) == MT_F16 || (tensor && tensor->source && tensor->source->dtype == MT_F16))
        return true;
    if (!tensor || !mt_tensor_has_stats(tensor) || tensor->count < FEWEST_TELLING)
        return false;
    mt_range range = mt_tensor_range(tensor);
    return range.min_magnitude != floor(range.min_magnitude) && range.min_magnitude < mt_range_peak(&range) &&
           fits_f16(tensor);
}

/* Widening keeps the damage. In f32 a 10000 is mostly meant, so something must show that it once was f16: its
 * own elements, or what it is computed with. */
static bool is_or_was_f16(mt_lint *lint, const mt_value *weight)
{
    if (shows_f16(lint->graph, weight))
        return true;
    const mt_node *reader = mt_first_real_reader(mt_lint_flow(lint), weight);
    bool is_among_f16 = false;
    for (size_t slot = 0; reader && slot < reader->input_count && !is_among_f16; slot++)
        is_among_f16 = shows_f16(lint->graph, mt_node_input(lint->graph, reader, slot));
    return is_among_f16 && fits_f16(weight->tensor);
}

static bool reaches_a_limit(const mt_lint *lint, const mt_value *value)
{
    (void)lint;
    if (!mt_tensor_has_stats(value->tensor) || !mt_dtype_holds_all(value->tensor->dtype, MT_F16))
        return false;
    mt_range range = mt_tensor_range(value->tensor);
    return reaches_ceiling(&range) || range.min_magnitude == usual_floor;
}

static void check_clamped(mt_lint *lint)
{
    mt_id_list weights = mt_lint_values(lint, reaches_a_limit);
    for (size_t i = 0; i < weights.count; i++) {
        const mt_value *value = mt_graph_value(lint->graph, weights.items[i]);
        if (!is_or_was_f16(lint, value))
            continue;
        mt_range range = mt_tensor_range(value->tensor);
        if (!check_ceiling(lint, value, &range) && range.min_magnitude == usual_floor)
            check_floor(lint, value);
    }
}

const mt_rule mt_rule_weight_nonfinite = {
    .id = "weight-nonfinite",
    .severity = MT_WARNING,
    .summary = "A weight holds NaN or inf",
    .help = "One such element spreads to everything computed from it. For example, a converter that casts a "
            "variance of 9.8e7 "
            "to f16 stores inf, and that channel is then always 0. Diverged training leaves NaN.\n\n"
            "Infinite bounds, fills and additive masks are not reported.\n\n"
            "The lost numbers are not in the file, so no command restores them: run `convert` on the "
            "original model. "
            "`weights NAME` shows the tensor, and `set-value` can replace a small one.",
    .scans_weights = true,
    .check_graph = check_nonfinite,
};

const mt_rule mt_rule_weight_clamped = {
    .id = "weight-clamped",
    .severity = MT_WARNING,
    .summary = "Another converter seems to have clamped an f16 weight",
    .help =
        "onnxconverter-common moves every magnitude into 1e-7..1e4, and other tools stop at 65504. The model "
        "then runs without "
        "inf and gives wrong answers. For example, 24 variances between 1e7 and 9.8e7 all become 10000.\n\n"
        "The rule looks for values piled up exactly at such a limit. A pile at the floor rarely matters and "
        "is a note. Masks, "
        "bounds and the base of a power are not reported. Widening hides nothing: a wider weight is reported "
        "if all of it fits f16, and its own elements or its reader's other operands show that it was f16.\n\n"
        "The lost numbers are not in the file, so no command restores them: run `convert` on the original "
        "model, which keeps "
        "such weights wide.",
    .scans_weights = true,
    .check_graph = check_clamped,
};
