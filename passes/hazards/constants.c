/* Hazards that begin at a constant: an initializer, a Constant node, the fill of a ConstantOfShape, or an
 * attribute. Its range says whether it is harmed, and its readers say what it is for. */
#include "passes/hazards/search.h"

#include "core/base/progress.h"
#include "core/graph/tensor_stats.h"

#include <inttypes.h>
#include <math.h>

static const double certain_fill = 1e9;   /* from here on a constant is no factor, whatever its sign */
static const double absurd_fill = 1e30;   /* and from here on it can only stand for infinity */
static const double harmful_error = 0.05; /* relative L2, from which rounding to subnormals is a hazard */
static const double harmful_share = 0.5;  /* of the elements that are not zero, flushed */

typedef struct {
    const mt_value *value;
    const mt_tensor *tensor;
    mt_range range;
    mt_dtype narrow;
} constant;

/* ---- What a constant is for */

static mt_route_step to_any_reader(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    bool ignores = mt_node_is_any(reader, "Shape Size") || (slot == 1 && mt_node_is(reader, "CastLike"));
    return ignores || mt_hands_on(graph, reader, slot) ? MT_STEP_STOP : MT_STEP_ARRIVED;
}

const mt_node *mt_first_real_reader(const mt_graph *graph, const mt_value *value)
{
    return mt_route_end(graph, value, to_any_reader);
}

static mt_route_step to_half_cast(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    bool casts = slot == 0 && mt_node_is_any(reader, "Cast CastLike");
    return casts && mt_dtype_is_half(mt_value_dtype(mt_node_output(graph, reader, 0))) ? MT_STEP_ARRIVED
                                                                                       : MT_STEP_STOP;
}

static mt_route_step to_softmax(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    (void)graph;
    bool attends = mt_node_is(reader, "Attention") || mt_node_is_in(reader, "com.microsoft", "Attention") ||
                   mt_node_is_in(reader, "com.microsoft", "MultiHeadAttention");
    if (mt_node_is_any(reader, "Softmax LogSoftmax") || (attends && slot >= 3))
        return MT_STEP_ARRIVED;
    bool passes = mt_node_is_any(reader, "Add Sub Sum Mul Neg Where Min Max Clip ScatterND ScatterElements");
    return passes || (slot == 0 && mt_node_is(reader, "Div")) ? MT_STEP_ON : MT_STEP_STOP;
}

static mt_route_step to_selection(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    (void)graph;
    return slot > 0 && mt_node_is(reader, "Where") ? MT_STEP_ARRIVED : MT_STEP_STOP;
}

static mt_route_step to_product(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    (void)graph, (void)slot;
    return mt_node_is(reader, "Mul") ? MT_STEP_ARRIVED : MT_STEP_STOP;
}

static bool fails_on_zero(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    double exponent;
    if (slot == 0 && mt_node_is(reader, "Pow"))
        return mt_value_scalar(graph, mt_node_input(graph, reader, 1), &exponent) && exponent < 0;
    return mt_node_is_any(reader, slot == 0 ? "Reciprocal Log" : "Div Mod") ||
           (slot == 1 && mt_node_is(reader, "QuantizeLinear"));
}

static mt_route_step to_divisor(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    return fails_on_zero(graph, reader, slot) ? MT_STEP_ARRIVED : MT_STEP_STOP;
}

/* The same for a sum or a norm, which may be rooted and scaled first. */
static mt_route_step to_eventual_divisor(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    if (fails_on_zero(graph, reader, slot))
        return MT_STEP_ARRIVED;
    return mt_node_is_any(reader, "Sqrt Pow Mul Min Clip") ? MT_STEP_ON : MT_STEP_STOP;
}

static const mt_node *guarded_by(const mt_graph *graph, const mt_node *guard)
{
    return mt_route_end(graph, mt_node_output(graph, guard, 0), to_eventual_divisor);
}

static bool raises_from_zero(const mt_node *reader, size_t slot)
{
    return mt_node_is_any(reader, "Add Sum Max") || (slot == 1 && mt_node_is(reader, "Clip")) ||
           (slot > 0 && mt_node_is(reader, "Where"));
}

static mt_route_step to_guard(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    return raises_from_zero(reader, slot) && guarded_by(graph, reader) ? MT_STEP_ARRIVED : MT_STEP_STOP;
}

/* Max(x, 0) under a root is ordinary, and a bias may be zero. Adding a lone zero to a divisor, or bounding
 * one by zero, makes no sense unless that zero was once an epsilon. */
static mt_route_step to_emptied_guard(const mt_graph *graph, const mt_node *reader, size_t slot)
{
    if (!raises_from_zero(reader, slot) || mt_node_is(reader, "Where"))
        return MT_STEP_STOP;
    mt_route_guide guide = mt_node_is_any(reader, "Add Sum") ? to_eventual_divisor : to_divisor;
    return mt_route_end(graph, mt_node_output(graph, reader, 0), guide) ? MT_STEP_ARRIVED : MT_STEP_STOP;
}

bool mt_is_mask_fill(const mt_graph *graph, const mt_value *value, double fill)
{
    if (fill > 0 && fill < certain_fill)
        return false;
    return fill <= -absurd_fill || mt_route_end(graph, value, to_softmax) ||
           mt_route_end(graph, value, to_selection);
}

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
        culprit = mt_first_real_reader(search->graph, value);

    mt_text reason = {.arena = search->arena};
    mt_text_printf(&reason, "'%s' ", value->name);
    va_list args;
    va_start(args, format);
    mt_text_vprintf(&reason, format, args);
    va_end(args);

    mt_hazard hazard = {.kind = kind,
                        .value = value->id,
                        .culprit = culprit ? culprit->id : MT_NONE,
                        .dtype = weight->narrow,
                        .reason = mt_text_string(&reason)};
    hazard.nodes.items = MT_NEW_ARRAY(search->arena, uint32_t, value->use_count);
    hazard.nodes.count = hazard.nodes.capacity = value->use_count;
    for (size_t i = 0; i < value->use_count; i++)
        hazard.nodes.items[i] = value->uses[i].node;
    MT_PUSH(search->arena, search->found, hazard);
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

    if (sole != 0 && mt_is_mask_fill(search->graph, weight->value, sole)) {
        const mt_node *product = mt_route_end(search->graph, weight->value, to_product);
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
    const mt_node *division = flushed ? mt_route_end(search->graph, weight->value, to_divisor) : NULL;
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
    const mt_node *guard = sole > 0 ? mt_route_end(search->graph, weight->value, to_guard) : NULL;

    if (!mt_underflows(weight->narrow, peak)) {
        if (!guard) /* an epsilon need not be exact */
            check_partial_underflow(search, weight);
    } else if (guard) {
        report(search, MT_HAZARD_EPSILON, weight, guard, "is %s and becomes 0 in %s, so %s may meet a zero",
               mt_number_text(sole).chars, type,
               mt_node_label(search->scratch, search->graph, guarded_by(search->graph, guard)));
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
    const mt_graph *graph = search->graph;
    const char *type = mt_dtype_name(weight->narrow);
    if (weight->range.count != 1)
        return;
    double value = mt_tensor_at(weight->tensor, 0);
    const mt_node *guard = value == 0 ? mt_route_end(graph, weight->value, to_emptied_guard) : NULL;
    if (guard)
        report(search, MT_HAZARD_EPSILON, weight, guard,
               "is 0, like an epsilon that was flushed to %s, so %s may meet a zero", type,
               mt_node_label(search->scratch, graph, guarded_by(graph, guard)));

    const mt_node *product = isinf(value) ? mt_route_end(graph, weight->value, to_product) : NULL;
    if (product && value < 0)
        report(search, MT_HAZARD_MASK, weight, product, "masks with -inf in %s: 0 times inf is NaN", type);
}

static const mt_tensor *tensor_behind(const mt_graph *graph, const mt_value *value)
{
    const mt_node *producer = value->tensor ? NULL : mt_value_producer(graph, value);
    if (!mt_node_is(producer, "ConstantOfShape"))
        return value->tensor;
    const mt_attr *fill = mt_node_attr(producer, "value");
    return fill && fill->kind == MT_ATTR_TENSOR && !fill->ref ? fill->tensor : NULL;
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

static void check_constant(mt_hazard_search *search, const mt_value *value, const mt_tensor *tensor)
{
    constant weight = {value, tensor, .narrow = mt_judged_dtype(search, value)};
    if (!search->target && weight.narrow) {
        weight.range = mt_tensor_range(tensor);
        check_narrowed(search, &weight);
    }
    if (!search->target) {
        const mt_node *cast = mt_route_end(search->graph, value, to_half_cast);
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

/* ---- Attributes */

/* The attribute with which the node keeps a divisor from zero, in the type of its input. Operators with a
 * `stash_type`, and runtimes' fused ones, add their epsilon in f32. */
static const char *epsilon_attribute(const mt_graph *graph, const mt_node *node)
{
    if (mt_node_is(node, "Clip"))
        return mt_node_attr(node, "min") && guarded_by(graph, node) ? "min" : NULL;
    if (mt_node_is_any(node, "BatchNormalization InstanceNormalization"))
        return "epsilon";
    if (!mt_node_is_any(node, "LayerNormalization RMSNormalization GroupNormalization"))
        return NULL;
    bool has_stash = !mt_node_is(node, "GroupNormalization") || mt_node_opset(graph, node) >= 21;
    bool stash_is_half = mt_dtype_is_half(mt_dtype_from_onnx(mt_node_int(node, "stash_type", MT_F32)));
    return !has_stash || stash_is_half ? "epsilon" : NULL;
}

bool mt_has_guard_attribute(const mt_node *node)
{
    return mt_node_attr(node, "epsilon") || mt_node_attr(node, "min");
}

static void check_attribute(mt_hazard_search *search, const mt_node *node)
{
    const char *name = epsilon_attribute(search->graph, node);
    mt_dtype narrow = mt_judged_dtype(search, mt_node_input(search->graph, node, 0));
    double epsilon = name ? mt_node_float(node, name, 0) : 0;
    if (!narrow || epsilon < 0 || !mt_underflows(narrow, epsilon))
        return;
    mt_hazard hazard = {
        .kind = MT_HAZARD_EPSILON,
        .culprit = node->id,
        .dtype = narrow,
        .reason = mt_arena_printf(search->arena, "%s %s of %s becomes 0 in %s, so a flat input gives 0/0",
                                  name, mt_number_text(epsilon).chars,
                                  mt_node_label(search->scratch, search->graph, node), mt_dtype_name(narrow)),
    };
    MT_PUSH(search->arena, hazard.nodes, node->id);
    MT_PUSH(search->arena, search->found, hazard);
}

void mt_find_constant_hazards(mt_hazard_search *search)
{
    const mt_graph *graph = search->graph;
    for (size_t i = 0; i < search->suspects.values.count; i++) {
        const mt_value *value = mt_graph_value(graph, search->suspects.values.items[i]);
        if (i % 1024 == 0)
            mt_progress("Checking weights", i, search->suspects.values.count);
        check_constant(search, value, tensor_behind(graph, value));
    }
    for (size_t i = 0; i < search->suspects.nodes.count; i++) {
        const mt_node *node = mt_graph_node(graph, search->suspects.nodes.items[i]);
        if (mt_has_guard_attribute(node))
            check_attribute(search, node);
    }
}
