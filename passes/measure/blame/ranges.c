/* Values that leave their type's range, at either end. */
#include "core/base/text.h"
#include "core/graph/query.h"
#include "passes/hazards/hazards.h"
#include "passes/measure/blame/causes.h"
#include "passes/measure/blame/sums.h"
#include "passes/measure/rescaling.h"

#include <inttypes.h>
#include <math.h>

enum { STEPS_AFTER_EPSILON = 3, MOST_READERS_FOLLOWED = 4 };

static const char *share(mt_arena *arena, uint64_t lost, const mt_measured *measured)
{
    return measured->count == 1 ? "it becomes"
                                : mt_arena_printf(arena, "%" PRIu64 " of %" PRIu64 " elements become%s", lost,
                                                  measured->count, lost == 1 ? "s" : "");
}

/* A mask does as well with -inf unless that makes NaN, though other errors may seem to carry it to an output.
 */
static bool is_harmless_mask(const mt_finder *f, const mt_value *value, double peak)
{
    const mt_measurement *measurement = f->measurement;
    return value->tensor && value->tensor->count == 1 && !measurement->first_nan &&
           isfinite(measurement->output_error) && mt_tensor_at(value->tensor, 0) < 0 &&
           mt_is_mask_fill(mt_flow_of(f->arena, measurement->graph), value, -peak);
}

/* A value that is inf because its node's input was is no cause, and neither is one that a Cast was told to
 * clamp. */
static void find_overflow(mt_finder *f, const mt_value *value, const mt_measured *measured)
{
    bool inherited = value->producer && !value->tensor && measured->added_error == 0 &&
                     isinf(measured->error) && !mt_measured_exceeds(measured, measured->rounded_to);
    bool stored_as_inf =
        value->tensor && isinf(measured->error) && mt_measured_exceeds(measured, measured->rounded_to);
    uint64_t lost = stored_as_inf ? measured->inf + measured->nan : measured->loss.overflow;
    bool in_its_sum = measured->sums_narrow && !mt_measured_exceeds(measured, measured->rounded_to) &&
                      mt_sum_overflows(f->measurement, value, 1);
    if (!lost || inherited || in_its_sum || measured->inf + measured->nan == 0)
        return;
    const mt_dtype_info *type = mt_dtype_row(measured->rounded_to);
    double peak = fmax(measured->reference_peak, measured->stats ? mt_stats_peak(measured->stats) : 0);
    const char *size = peak > type->max
                           ? mt_arena_printf(f->arena, "reaches %s, beyond", mt_number_text(peak).chars)
                           : "exceeds";
    /* The reference rounds a declared input or a float8 value just the same, so there the error cannot tell.
     */
    double reach = measured->error == 0 && f->measurement->reference_nan
                       ? INFINITY
                       : mt_cause_harm(f, measured->reach, measured->felt);
    if (is_harmless_mask(f, value, peak))
        reach = 0;
    mt_cause_add(f, value, reach,
                 mt_arena_printf(f->arena, "%s %s's %s: %s %s", size, type->name,
                                 mt_number_text(type->max).chars, share(f->arena, lost, measured),
                                 type->has_inf ? "inf" : "NaN"));
}

/* An earlier NaN hides the overflows that follow it, but the reference's ranges still show where they begin.
 */
static void find_hidden_overflow(mt_finder *f, const mt_value *value, const mt_measured *measured)
{
    const mt_node *node = mt_value_producer(f->measurement->graph, value);
    if (!node || value->tensor || node->body_count || measured->loss.overflow ||
        !(measured->error > MT_BAD_ERROR) || !mt_measured_exceeds(measured, measured->rounded_to))
        return;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (mt_measured_exceeds(f->measurement->values[node->inputs[slot]], measured->rounded_to))
            return;
    const mt_dtype_info *type = mt_dtype_row(measured->rounded_to);
    mt_cause_add(f, value, measured->reach,
                 mt_arena_printf(f->arena,
                                 "would overflow next: in the reference it reaches %s, beyond %s's %s",
                                 mt_number_text(measured->reference_peak).chars, type->name,
                                 mt_number_text(type->max).chars));
}

/* A root has no pole, but magnifies what is lost near zero all the same. */
static bool is_steep_at_zero(const mt_node *node, size_t slot)
{
    mt_operand_role role = mt_node_role(node, slot);
    return role == MT_DIVISOR || role == MT_LOGARITHM || mt_node_has(node, MT_POWERS);
}

/* The worst error that reaches an output from a node that divides by the value or takes its root or
 * logarithm, up to `steps` on. Those nodes need no other explanation. */
static double harm_of_zeros(mt_finder *f, const mt_value *value, unsigned steps, size_t most_readers)
{
    double harm = 0;
    for (size_t i = 0; i < value->use_count && i < most_readers; i++) {
        const mt_node *reader = mt_graph_node(f->measurement->graph, value->uses[i].node);
        const mt_value *output = mt_measured_output(f->measurement, reader);
        if (!output)
            continue;
        const mt_measured *measured = f->measurement->values[output->id];
        double own =
            is_steep_at_zero(reader, value->uses[i].slot) ? fmin(measured->added_error, measured->reach) : 0;
        if (own > MT_BAD_ERROR && !measured->loss.overflow) {
            f->explained[reader->id] = true;
            harm = fmax(harm, own);
        }
        if (steps > 1)
            harm = fmax(harm, harm_of_zeros(f, output, steps - 1, MOST_READERS_FOLLOWED));
    }
    return harm;
}

static double harm_in_readers(const mt_finder *f, const mt_value *weight)
{
    double harm = 0;
    for (size_t i = 0; i < weight->use_count; i++) {
        const mt_value *output =
            mt_measured_output(f->measurement, mt_graph_node(f->measurement->graph, weight->uses[i].node));
        if (output)
            harm = fmax(harm, fmin(f->measurement->values[output->id]->added_error,
                                   f->measurement->values[output->id]->reach));
    }
    return harm;
}

static void find_underflow(mt_finder *f, const mt_value *value, const mt_measured *measured)
{
    bool vanishes = measured->error > MT_BAD_ERROR && mt_measured_vanishes(measured, measured->rounded_to) &&
                    (value->tensor || measured->rounding_error > MT_BAD_ERROR);
    if ((!measured->loss.underflow && !vanishes) || measured->loss.overflow)
        return;
    double harm = harm_of_zeros(f, value, value->tensor ? STEPS_AFTER_EPSILON : 1, SIZE_MAX);
    bool mostly_lost =
        vanishes || (measured->rounding_error > MT_BAD_ERROR && measured->error > MT_BAD_ERROR);
    if (!mostly_lost && harm <= MT_BAD_ERROR)
        return;
    const mt_dtype_info *type = mt_dtype_row(measured->rounded_to);
    uint64_t lost = measured->loss.underflow ? measured->loss.underflow
                    : measured->stats        ? measured->stats->zero
                                             : 0;
    bool flushes = mt_backend_flushes(f->measurement->backend, measured->rounded_to);
    const char *least =
        mt_arena_strdup(f->arena, mt_number_text(flushes ? type->min_normal : type->min_positive).chars);
    mt_cause_add(f, value,
                 fmax(harm, value->tensor ? harm_in_readers(f, value)
                                          : mt_cause_harm(f, measured->reach, measured->felt)),
                 lost ? mt_arena_printf(f->arena, "falls below %s's %s: %s 0", type->name, least,
                                        share(f->arena, lost, measured))
                      : mt_arena_printf(f->arena, "is so close to %s's %s that it is off by %.2g", type->name,
                                        least, measured->error));
}

static void find_overflows(mt_finder *f)
{
    for (size_t i = 0; i < f->rounded.count; i++) {
        const mt_value *value = mt_graph_value(f->measurement->graph, f->rounded.items[i]);
        find_overflow(f, value, f->measurement->values[value->id]);
        find_hidden_overflow(f, value, f->measurement->values[value->id]);
    }
}

static void find_underflows(mt_finder *f)
{
    for (size_t i = 0; i < f->rounded.count; i++)
        find_underflow(f, mt_graph_value(f->measurement->graph, f->rounded.items[i]),
                       f->measurement->values[f->rounded.items[i]]);
}

static void keep_range(mt_keep *keep, const mt_measurement *measurement, const mt_value *value,
                       mt_dtype rounded_to, unsigned effort)
{
    (void)effort;
    mt_keep_range(keep, measurement, value->id, rounded_to);
}

/* An epsilon guards what is divided by, a few steps on. */
static void keep_guarded(mt_keep *keep, const mt_measurement *measurement, const mt_value *value,
                         mt_dtype rounded_to, unsigned effort)
{
    mt_keep_range(keep, measurement, value->id, rounded_to);
    for (size_t i = 0; value->tensor && value->tensor->count == 1 && i < value->use_count; i++) {
        const mt_node *node = mt_graph_node(keep->graph, value->uses[i].node);
        mt_keep_around(keep, node, effort, mt_node_has(node, MT_ADDS) ? 2 : 1, "it reads an epsilon");
    }
}

const mt_cause_kind mt_cause_overflow = {
    .rule = "overflow", .find = find_overflows, .remedies = MT_RESCALING_REMEDIES, .keep = keep_range};
const mt_cause_kind mt_cause_underflow = {
    .rule = "underflow", .find = find_underflows, .remedies = MT_RESCALING_REMEDIES, .keep = keep_guarded};
