/* Hazards that begin at a constant: an initializer, a Constant node, or the fill of a ConstantOfShape. Its
 * range says whether it is harmed, and its readers say what it is for. */
#include "passes/hazards/search.h"

#include "core/graph/tensor_stats.h"

#include <inttypes.h>
#include <math.h>

static const double harmful_error = 0.05; /* relative L2, from which rounding to subnormals is a hazard */
static const double harmful_share = 0.5;  /* of the elements that are not zero, flushed */

typedef struct {
    const mt_value *value;
    const mt_tensor *tensor;
    mt_range range;
    mt_dtype narrow;
} constant;

/* ---- Reporting */

const char *mt_readers_text(mt_arena *arena, const mt_graph *graph, const mt_value *weight,
                            const mt_node *reader)
{
    if (!reader && weight->use_count)
        reader = mt_graph_node(graph, weight->uses[0].node);
    if (!reader)
        return weight->output_count ? "it is an output" : "nothing reads it";
    const char *label = mt_node_label(arena, graph, reader);
    return weight->use_count > 1
               ? mt_arena_printf(arena, "read by %s and %u more", label, weight->use_count - 1)
               : mt_arena_printf(arena, "read by %s", label);
}

static void report(mt_hazard_search *search, mt_hazard_kind kind, const constant *weight,
                   const mt_node *culprit, const char *format, ...) MT_PRINTF(5, 6);

/* The reason begins with the constant's name. */
static void report(mt_hazard_search *search, mt_hazard_kind kind, const constant *weight,
                   const mt_node *culprit, const char *format, ...)
{
    const mt_value *value = weight->value;
    if (!culprit)
        culprit = mt_first_real_reader(search->flow, value);

    va_list args;
    va_start(args, format);
    const char *what = mt_arena_vprintf(search->scratch, format, args);
    va_end(args);
    mt_hazard *hazard = mt_hazard_add(search, kind, culprit, weight->narrow, "'%s' %s", value->name, what);
    hazard->value = value->id;
    for (size_t i = 0; i < value->use_count; i++)
        mt_hazard_keep(search, hazard, mt_graph_node(search->graph, value->uses[i].node));
}

/* The one magnitude of all elements that are finite and not zero, with its sign; 0 if they differ. */
static double sole_value(const mt_range *range)
{
    double peak = mt_range_peak(range);
    return peak != range->min_magnitude ? 0 : range->min < 0 ? -peak : peak;
}

/* ---- Too large */

static void report_overflow(mt_hazard_search *search, const constant *weight)
{
    const mt_range *range = &weight->range;
    const char *type = mt_dtype_name(weight->narrow);
    mt_short_text limit = mt_number_text(mt_dtype_row(weight->narrow)->max);
    double sole = sole_value(range), extreme = -range->min > range->max ? range->min : range->max;

    if (sole != 0 && mt_is_mask_fill(search->flow, weight->value, sole)) {
        const mt_node *product = mt_reaches_product(search->flow, weight->value);
        report(search, MT_HAZARD_MASK, weight, product, "masks with %s, beyond %s's %s: %s",
               mt_number_text(sole).chars, type, limit.chars,
               product ? "0 times inf is NaN" : "a fully masked row gives NaN");
    } else if (range->count == 1) {
        report(search, MT_HAZARD_WEIGHT_OVERFLOW, weight, NULL, "is %s, beyond %s's %s",
               mt_number_text(extreme).chars, type, limit.chars);
    } else {
        report(search, MT_HAZARD_WEIGHT_OVERFLOW, weight, NULL,
               "holds values %s to %s, beyond %s's %s (%" PRIu64 " of %" PRIu64 ")",
               extreme < 0 ? "down" : "up", mt_number_text(extreme).chars, type, limit.chars,
               mt_tensor_loss(weight->tensor, weight->narrow).overflow, range->count);
    }
}

/* ---- Too small */

/* The type's precision alone errs by at most half of this. */
static double error_threshold(mt_dtype dtype)
{
    return fmax(harmful_error, ldexp(1, -mt_dtype_row(dtype)->mantissa_bits));
}

/* Whether the range alone shows that nothing is flushed, and that the peak outweighs all subnormals' errors.
 */
static bool is_clear_of_underflow(const mt_range *range, mt_dtype dtype)
{
    const mt_dtype_info *row = mt_dtype_row(dtype);
    return range->min_magnitude >= row->min_normal ||
           (!mt_underflows(dtype, range->min_magnitude) &&
            sqrt((double)range->count) * row->min_positive < mt_range_peak(range) * error_threshold(dtype));
}

/* From the histogram, which spares nearly every weight a second read. */
static bool may_round_badly(const mt_stats *stats, mt_dtype dtype)
{
    const mt_dtype_info *row = mt_dtype_row(dtype);
    double least_signal = 0, most_error = 0, top = ldexp(1, 1 - MT_HISTOGRAM_BIAS);
    for (size_t bin = 0; bin < MT_HISTOGRAM_BINS; bin++) {
        double count = (double)stats->histogram[bin], error = fmin(top, row->min_positive / 2);
        least_signal += bin ? count * top * top / 4 : 0;
        most_error += top <= row->min_normal ? count * error * error : 0;
        top *= 2;
    }
    double allowed = error_threshold(dtype) / 2;
    return most_error > least_signal * allowed * allowed;
}

static void check_partial_underflow(mt_hazard_search *search, const constant *weight)
{
    const char *type = mt_dtype_name(weight->narrow);
    mt_stats stats;
    mt_tensor_stats(weight->tensor, &stats);
    uint64_t flushed = mt_tensor_loss(weight->tensor, weight->narrow).underflow;
    const mt_node *division = flushed ? mt_reaches_pole(search->flow, weight->value) : NULL;
    if (division || (double)flushed >= harmful_share * (double)(stats.count - stats.zero)) {
        report(search, MT_HAZARD_WEIGHT_UNDERFLOW, weight, division,
               "holds values down to %s: %" PRIu64 " of %" PRIu64 " become 0 in %s%s",
               mt_number_text(stats.min_magnitude).chars, flushed, stats.count, type,
               division ? ", which gives inf" : "");
        return;
    }
    if (!may_round_badly(&stats, weight->narrow))
        return;
    double error = mt_tensor_rounding_error(weight->tensor, weight->narrow, 0);
    if (error >= error_threshold(weight->narrow))
        report(search, MT_HAZARD_WEIGHT_UNDERFLOW, weight, NULL,
               "reaches only %s, where %s has steps of %s: it changes by %.0f%%",
               mt_number_text(mt_stats_peak(&stats)).chars, type,
               mt_number_text(mt_dtype_row(weight->narrow)->min_positive).chars, 100 * error);
}

static void check_underflow(mt_hazard_search *search, const constant *weight)
{
    const char *type = mt_dtype_name(weight->narrow);
    double peak = mt_range_peak(&weight->range), sole = sole_value(&weight->range);
    const mt_node *guard = sole > 0 ? mt_reaches_guard(search->flow, weight->value) : NULL;

    if (!mt_underflows(weight->narrow, peak)) {
        if (!guard) /* an epsilon need not be exact */
            check_partial_underflow(search, weight);
    } else if (guard) {
        report(search, MT_HAZARD_EPSILON, weight, guard, "is %s and becomes 0 in %s, so %s may meet a zero",
               mt_number_text(sole).chars, type, mt_hazard_label(search, mt_guarded_by(search->flow, guard)));
    } else {
        report(search, MT_HAZARD_WEIGHT_UNDERFLOW, weight, NULL,
               "%s %s and becomes 0 in %s, whose least is %s", sole != 0 ? "is" : "reaches only",
               mt_number_text(sole != 0 ? sole : peak).chars, type,
               mt_number_text(mt_dtype_row(weight->narrow)->min_positive).chars);
    }
}

/* ---- Constants that were narrowed before we saw them */

static void check_narrowed(mt_hazard_search *search, const constant *weight)
{
    const char *type = mt_dtype_name(weight->narrow);
    if (weight->range.count != 1)
        return;
    double value = mt_tensor_at(weight->tensor, 0);
    const mt_node *guard = value == 0 ? mt_reaches_emptied_guard(search->flow, weight->value) : NULL;
    if (guard)
        report(search, MT_HAZARD_EPSILON, weight, guard,
               "is 0, like an epsilon that was flushed to %s, so %s may meet a zero", type,
               mt_hazard_label(search, mt_guarded_by(search->flow, guard)));

    const mt_node *product = isinf(value) ? mt_reaches_product(search->flow, weight->value) : NULL;
    if (product && value < 0)
        report(search, MT_HAZARD_MASK, weight, product, "masks with -inf in %s: 0 times inf is NaN", type);
}

static const mt_tensor *tensor_behind(const mt_graph *graph, const mt_value *value)
{
    return mt_constant_of(graph, value, MT_FILLS | MT_OR_DEFAULT).tensor;
}

static bool may_be_harmed(const mt_tensor *tensor, const mt_range *range, mt_dtype narrow)
{
    return mt_dtype_is_float(narrow) && !mt_dtype_holds_all(narrow, tensor->dtype) &&
           (mt_overflows(narrow, mt_range_peak(range)) || !is_clear_of_underflow(range, narrow));
}

bool mt_value_is_suspect(const mt_graph *graph, const mt_value *value, mt_dtype target)
{
    const mt_tensor *tensor = tensor_behind(graph, value);
    if (!mt_tensor_has_stats(tensor) || (target && mt_dtype_holds_all(target, tensor->dtype)))
        return false;
    mt_range range = mt_tensor_range(tensor);
    if (target)
        return may_be_harmed(tensor, &range, target);
    bool may_be_lost = mt_dtype_is_half(tensor->dtype) && range.count == 1 && (range.zero || range.inf);
    return may_be_lost || may_be_harmed(tensor, &range, MT_F16) || may_be_harmed(tensor, &range, MT_BF16);
}

void mt_check_constant(mt_hazard_search *search, const mt_value *value)
{
    const mt_tensor *tensor = tensor_behind(search->graph, value);
    constant weight = {value, tensor, .narrow = mt_judged_dtype(search, value)};
    if (!search->target && weight.narrow) {
        weight.range = mt_tensor_range(tensor);
        check_narrowed(search, &weight);
    }
    if (!search->target) {
        const mt_node *cast = mt_reaches_half_cast(search->flow, value);
        weight.narrow = cast ? mt_value_dtype(mt_node_output(search->graph, cast, 0)) : MT_UNKNOWN;
    }
    if (!weight.narrow || mt_dtype_holds_all(weight.narrow, tensor->dtype))
        return;

    weight.range = mt_tensor_range(tensor);
    if (mt_overflows(weight.narrow, mt_range_peak(&weight.range)))
        report_overflow(search, &weight);
    else if (!is_clear_of_underflow(&weight.range, weight.narrow))
        check_underflow(search, &weight);
}
