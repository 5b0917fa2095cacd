/* Sums inside a node that leave its type's range while the result would fit. */
#include "passes/measure/blame/sums.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/sums/sum.h"
#include "passes/measure/blame/causes.h"
#include "passes/measure/headroom.h"
#include "passes/measure/rescaling.h"

#include <inttypes.h>
#include <math.h>

bool mt_sum_overflows(const mt_measurement *measurement, const mt_value *value, double headroom)
{
    const mt_measured *measured = measurement->values[value->id];
    const mt_node *node = mt_value_producer(measurement->graph, value);
    if (!measured || !measured->sum_terms || measured->rounded_to != MT_F16)
        return false;
    if (measurement->backend && !measured->sums_narrow)
        return false;
    double divisor = mt_sum_is_mean(node) ? (double)measured->sum_terms : 0;
    return mt_overflows(MT_F16, divisor) ||
           mt_sums_lack_headroom(measurement->graph, node, measured->sum_peak, MT_F16, headroom);
}

const char *mt_sum_text(mt_arena *arena, const mt_measured *measured, double headroom)
{
    if (!mt_overflows(MT_F16, measured->sum_peak * headroom))
        return mt_arena_printf(arena, "its sum is divided by %" PRIu64 ", beyond f16's 65504",
                               measured->sum_terms);
    return mt_arena_printf(arena, "its sum of %" PRIu64 " terms %s", measured->sum_terms,
                           mt_headroom_text(arena, measured->sum_peak, MT_F16, headroom));
}

static bool result_fits(const mt_measured *measured)
{
    return !mt_measured_exceeds(measured, measured->rounded_to) &&
           (measured->sums_narrow || !measured->loss.overflow);
}

static void find_overflows(mt_finder *f)
{
    const mt_measurement *measurement = f->measurement;
    for (size_t i = 0; i < f->rounded.count; i++) {
        const mt_value *value = mt_graph_value(measurement->graph, f->rounded.items[i]);
        const mt_measured *measured = measurement->values[value->id];
        if (!mt_sum_overflows(measurement, value, 1) || !result_fits(measured))
            continue;
        mt_cause_add(f, value, measured->sums_narrow ? measured->reach : 0,
                     mt_arena_printf(f->arena, "fits, but %s%s", mt_sum_text(f->arena, measured, 1),
                                     measured->sums_narrow ? "" : ": a device that sums in f16 would fail"));
    }
}

const mt_cause_kind mt_cause_sum_overflow = {.rule = "sum-overflow",
                                             .find = find_overflows,
                                             .remedies = MT_RESCALING_REMEDIES,
                                             .keep = mt_cause_keep_node};
