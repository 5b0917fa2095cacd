#include "tui/views/model/peaks.h"

#include "core/ops/traits.h"

#include <math.h>

enum { FARTHEST_FILL = 6, MOST_OPERANDS = 3 };

static const double LEAST_FILL = 9000, ABSURD = 1e30, F16_LOWEST = -65504;

const mt_measured *mt_measured_of(const mt_measurement *measurement, const mt_value *value)
{
    return measurement && value && mt_graph_value(measurement->graph, value->id)
               ? measurement->values[value->id]
               : NULL;
}

/* Nothing but zeros and a number that somebody chose, such as -10000. */
static bool is_fill(double min, double max)
{
    return (max == 0 || max == min) && (min == F16_LOWEST || fabs(remainder(log10(-min), 1)) < 1e-3);
}

/* Whether the value's lowest finite element is a fill, or came of adding one. */
static bool holds_fill(const mt_measurement *measurement, const mt_value *value, int steps)
{
    const mt_measured *measured = mt_measured_of(measurement, value);
    if (!measured || !(measured->min <= -LEAST_FILL))
        return false;
    if ((measured->min <= -ABSURD && measured->max < LEAST_FILL) || is_fill(measured->min, measured->max))
        return true;
    const mt_node *node = mt_value_producer(measurement->graph, value);
    if (!steps || !mt_node_has(node, MT_ADDS | MT_MOVES | MT_CASTS))
        return false;
    for (size_t slot = 0; slot < node->input_count && slot < MOST_OPERANDS; slot++)
        if (holds_fill(measurement, mt_node_input(measurement->graph, node, slot), steps - 1))
            return true;
    return false;
}

mt_peak mt_peak_of(const mt_measurement *measurement, const mt_value *value)
{
    const mt_measured *measured = mt_measured_of(measurement, value);
    if (!measured)
        return (mt_peak){NAN};
    bool has_finite = measured->count > measured->nan + measured->inf;
    bool is_small = !has_finite || measured->max < LEAST_FILL;
    bool reference_too = isfinite(measured->error) || (measured->reference_peak >= ABSURD && is_small);
    if (measured->inf && !reference_too)
        return (mt_peak){INFINITY};
    if (!has_finite)
        return (mt_peak){NAN, measured->inf > 0};
    if (holds_fill(measurement, value, FARTHEST_FILL))
        return (mt_peak){fmax(measured->max, 0), true};
    return (mt_peak){fmax(fabs(measured->min), fabs(measured->max)), measured->inf > 0};
}

double mt_true_peak(const mt_measurement *measurement, const mt_value *value)
{
    const mt_measured *measured = mt_measured_of(measurement, value);
    mt_peak own = mt_peak_of(measurement, value);
    bool is_wrong = measured && !own.masked && measured->error > MT_BAD_ERROR;
    return is_wrong && measured->reference_peak < ABSURD ? measured->reference_peak : own.size;
}
