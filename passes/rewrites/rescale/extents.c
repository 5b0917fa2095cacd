#include "passes/rewrites/rescale/extents.h"

#include "core/analysis/constant.h"
#include "core/analysis/degrees.h"
#include "core/graph/tensor_stats.h"
#include "passes/hazards/chains.h"

#include <math.h>

static const double usual_crest = 16;     /* a peak over a bulk */
static const double guessed_crest = 256;  /* the same where nothing is known, with room for a sum */
static const double loosest_bound = 1e15; /* beyond, it is that of an integer type, and says nothing */
static const double least_fill = 1e30;    /* such a number stands for infinity */
static const double bound_margin = 1.125; /* for the rounding on the way to a bound */
enum { SQUARES_ABOVE_FLOOR = 3 };

static mt_extent of_tensor(const mt_tensor *tensor)
{
    mt_stats stats;
    mt_tensor_stats(tensor, &stats);
    double peak = mt_stats_peak(&stats), squares = 0, count = 0;
    for (int bin = 0; bin < MT_HISTOGRAM_BINS; bin++) {
        squares += (double)stats.histogram[bin] * pow(ldexp(1.5, bin - MT_HISTOGRAM_BIAS), 2);
        count += (double)stats.histogram[bin];
    }
    bool is_single = peak == stats.min_magnitude;
    return (mt_extent){MT_EXTENT_SEEN, .is_stored = true, .is_single = is_single, .peak = peak,
                       .bulk = is_single || !count ? peak : fmin(peak, sqrt(squares / count))};
}

/* As if inputs and the results of curves were near 1, and no sum grew. */
static double guess_bulk(const mt_graph *graph, const mt_node *node, const mt_extent *extents)
{
    double product = 1, largest = 0;
    bool carries = false;
    for (size_t slot = 0; node && slot < node->input_count; slot++) {
        mt_degree degree = mt_degree_of(graph, node, slot);
        double bulk = extents[node->inputs[slot]].bulk;
        if (degree.kind == MT_DEGREE_CARRIED && bulk > 0)
            product *= pow(bulk, degree.power);
        else if (degree.kind == MT_DEGREE_SHARED && bulk < least_fill && mt_node_role(node, slot) != MT_UPPER)
            largest = fmax(largest, bulk);
        carries |= degree.kind == MT_DEGREE_CARRIED;
    }
    return carries || largest == 0 ? fmax(product, largest) : largest;
}

static bool is_steep_operand(const mt_graph *graph, const mt_value *value)
{
    for (size_t i = 0; i < value->use_count; i++) {
        mt_operand_role role = mt_node_role(mt_graph_node(graph, value->uses[i].node), value->uses[i].slot);
        if (role == MT_DIVISOR || role == MT_RADICAND)
            return true;
    }
    return false;
}

static mt_extent of_value(const mt_graph *graph, const mt_value *value, const mt_extent_sources *sources,
                          mt_bounds *bounds, const mt_extent *extents)
{
    const mt_tensor *tensor = mt_constant_of(graph, value, MT_KEEPS_ALL | MT_CASTS).tensor;
    if (tensor && mt_tensor_has_stats(tensor))
        return of_tensor(tensor);

    const mt_node *node = mt_value_producer(graph, value);
    const mt_observed *seen =
        sources->seen && sources->seen[value->id].ran ? &sources->seen[value->id] : NULL;
    bool sums_narrow = node && !value->slot && mt_backend_narrow_sum(sources->backend, node, sources->target);
    double peak = seen ? seen->peak : bounds ? mt_bound_of(bounds, value) : INFINITY;
    /* Any other sum is of another degree than the result. */
    double sums = !sums_narrow || !mt_node_has(node, MT_PRODUCT | MT_TOTALS) ? 0
                  : seen                                                     ? seen->sum_peak
                  : isfinite(peak)                                           ? mt_bound_of_sums(bounds, node)
                                                                             : 0;
    mt_extent extent = {seen ? MT_EXTENT_SEEN : MT_EXTENT_BOUNDED, .peak = peak};
    if (isfinite(sums) && sums > peak) {
        extent.peak = sums;
        extent.is_of_sums = true;
    }
    if (seen) {
        /* A sample may miss all that a sparse value has. */
        extent.bulk =
            fmax(seen->rms, seen->rms > 0 ? peak / guessed_crest / usual_crest : peak / usual_crest);
        extent.least = seen->min > 0 && is_steep_operand(graph, value) ? seen->min : 0;
        return extent;
    }
    extent.bulk = fmin(guess_bulk(graph, node, extents), peak);
    if (isinf(peak) || (peak > loosest_bound && peak < least_fill))
        extent = (mt_extent){MT_EXTENT_GUESSED, .peak = extent.bulk * guessed_crest, .bulk = extent.bulk};
    return extent;
}

/* What is only added to something, or bounds it, need be no finer than the result. */
static double bulk_that_matters(const mt_graph *graph, const mt_value *value, const mt_extent *extents)
{
    double finest = value->use_count && !value->output_count ? INFINITY : 0;
    for (size_t i = 0; i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, value->uses[i].node);
        const mt_value *result = mt_node_output(graph, reader, 0);
        mt_operand_role role = mt_node_role(reader, value->uses[i].slot);
        bool is_term = result && role == MT_TERM && extents[result->id].fate != MT_WILL_STAY_WIDE;
        finest = role == MT_UNREAD ? finest : fmin(finest, is_term ? extents[result->id].bulk : 0);
    }
    return isinf(finest) ? 0 : fmax(finest, extents[value->id].bulk);
}

/* A weight that is out of range is what rescaling mends. The other hazards keep their chains wide. */
static void find_fates(mt_arena *arena, const mt_flow *flow, mt_dtype target, mt_extent *extents)
{
    mt_hazards hazards = mt_hazards_find(arena, flow->graph, target);
    mt_chains *squares = mt_chains_new(arena, flow), *others = mt_chains_new(arena, flow);
    mt_chains *weights = mt_chains_new(arena, flow);
    for (size_t i = 0; i < hazards.count; i++) {
        mt_hazard_kind kind = hazards.items[i].kind;
        bool is_weight = kind == MT_HAZARD_WEIGHT_OVERFLOW || kind == MT_HAZARD_WEIGHT_UNDERFLOW;
        mt_chains_add(is_weight ? weights : kind == MT_HAZARD_SQUARE ? squares : others, &hazards.items[i]);
    }
    MT_EACH_VALUE (value, flow->graph) {
        mt_extent *extent = &extents[value->id];
        if (mt_chains_value_reason(squares, value->id))
            extent->fate = MT_AMONG_SQUARES;
        else if (mt_chains_value_reason(others, value->id) || extent->peak >= least_fill)
            extent->fate = MT_WILL_STAY_WIDE;
        extent->follows_weight = mt_chains_value_reason(weights, value->id) != NULL;
        if (extent->follows_weight && extent->source == MT_EXTENT_GUESSED)
            extent->source = MT_EXTENT_LIKELY;
    }
}

const mt_extent *mt_extents_find(mt_arena *arena, const mt_flow *flow, const mt_extent_sources *sources)
{
    const mt_graph *graph = flow->graph;
    mt_extent *extents = MT_NEW_ARRAY(arena, mt_extent, mt_graph_value_limit(graph));
    mt_bounds *bounds = sources->bounds;
    if (!bounds && !sources->seen)
        bounds = mt_bounds_new(arena, flow, (mt_bounds_effort){0});
    mt_scan_weights(graph);
    MT_EACH_VALUE (value, graph)
        if (!value->producer && mt_is_compute_type(mt_value_dtype(value)))
            extents[value->id] = of_value(graph, value, sources, bounds, extents);
    MT_EACH_NODE (node, graph) {
        for (size_t slot = 0; slot < node->output_count; slot++) {
            const mt_value *value = mt_node_output(graph, node, slot);
            if (mt_is_compute_type(mt_value_dtype(value)))
                extents[value->id] = of_value(graph, value, sources, bounds, extents);
        }
    }
    find_fates(arena, flow, sources->target, extents);
    MT_EACH_VALUE (value, graph)
        extents[value->id].bulk = bulk_that_matters(graph, value, extents);
    return extents;
}

static int shift_within_reach(double shift)
{
    return (int)fmax(MT_ANY_SHIFT.low, fmin(shift, MT_ANY_SHIFT.high));
}

mt_window mt_extent_window(const mt_extent *extent, const mt_extent_sources *sources, mt_standard standard)
{
    bool is_wide =
        extent->fate == MT_WILL_STAY_WIDE || (extent->fate == MT_AMONG_SQUARES && !standard.squares);
    const mt_dtype_info *type = mt_dtype_row(is_wide ? MT_F32 : sources->target);
    double room = extent->is_stored                  ? 1
                  : extent->source != MT_EXTENT_SEEN ? bound_margin
                  : standard.headroom ? pow(sources->headroom, extent->fate == MT_AMONG_SQUARES ? 2 : 1)
                                      : 1;
    int above = extent->is_single ? 0 : standard.above_floor;
    if (extent->fate == MT_AMONG_SQUARES && above > SQUARES_ABOVE_FLOOR)
        above = SQUARES_ABOVE_FLOOR;

    mt_window window = MT_ANY_SHIFT;
    if (extent->peak > 0)
        window.high = shift_within_reach(floor(log2(type->max / (extent->peak * room))));
    if (extent->bulk > 0)
        window.low = shift_within_reach(ceil(log2(type->min_normal / extent->bulk)) + above);
    if (extent->least > 0)
        window.low =
            shift_within_reach(fmax(window.low, fmin(0, ceil(log2(type->min_normal / extent->least)))));

    bool has_f32_range = type->max > mt_dtype_row(MT_F32)->max / 2;
    if ((has_f32_range || extent->source == MT_EXTENT_GUESSED) && window.high < 0)
        window.high = 0;
    if ((has_f32_range || extent->source < MT_EXTENT_LIKELY) && window.low > 0)
        window.low = 0;
    return window;
}
