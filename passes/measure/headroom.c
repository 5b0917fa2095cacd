#include "passes/measure/headroom.h"

#include "core/analysis/bounds.h"
#include "core/analysis/constant.h"
#include "core/base/text.h"

#include <math.h>

static bool overflows(mt_dtype dtype, double number)
{
    return isinf(mt_round(dtype, number, MT_OVERFLOW));
}

/* Few get this far, so each is asked about alone: a value, or else the sums inside a node. */
static bool is_proved(const mt_graph *graph, const mt_value *value, const mt_node *node, mt_dtype dtype)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_bounds *bounds = mt_bounds_new(arena, mt_flow_of(arena, graph),
                                      (mt_bounds_effort){.reach = 1024, .elements = 1 << 24});
    bool fits = mt_bound_fits(value ? mt_bound_of(bounds, value) : mt_bound_of_sums(bounds, node), dtype);
    mt_scratch_close(&scratch);
    return fits;
}

static bool is_tight(double peak, mt_dtype dtype, double headroom)
{
    bool f32_has_more = mt_dtype_row(dtype)->max <= mt_dtype_row(MT_F32)->max / 2;
    return f32_has_more && overflows(dtype, peak * headroom);
}

bool mt_lacks_headroom(const mt_graph *graph, const mt_value *value, double peak, mt_dtype dtype,
                       double headroom)
{
    return overflows(dtype, peak) || (is_tight(peak, dtype, headroom) &&
                                      !mt_constant_of(graph, value, MT_ANY_WAY | MT_OR_DEFAULT).tensor &&
                                      !is_proved(graph, value, NULL, dtype));
}

bool mt_sums_lack_headroom(const mt_graph *graph, const mt_node *node, double peak, mt_dtype dtype,
                           double headroom)
{
    return overflows(dtype, peak) ||
           (is_tight(peak, dtype, headroom) && !is_proved(graph, NULL, node, dtype));
}

const char *mt_headroom_text(mt_arena *arena, double peak, mt_dtype dtype, double headroom)
{
    return mt_arena_printf(arena, "reaches %s, %s %s's %s", mt_number_text(peak).chars,
                           overflows(dtype, peak) ? "beyond"
                                                  : mt_arena_printf(arena, "within %g times of", headroom),
                           mt_dtype_name(dtype), mt_number_text(mt_dtype_row(dtype)->max).chars);
}

double mt_measured_peak(const mt_measured *measured)
{
    return measured && measured->min <= measured->max ? fmax(-measured->min, measured->max) : 0;
}

static bool is_near(const mt_measurement *measurement, const mt_value *value)
{
    const mt_measured *measured = value ? measurement->values[value->id] : NULL;
    return measured && mt_dtype_is_half(measured->rounded_to) && !measured->loss.overflow &&
           mt_lacks_headroom(measurement->graph, value, mt_measured_peak(measured), measured->rounded_to,
                             measurement->goal.headroom);
}

mt_id_list mt_values_near_limit(mt_arena *arena, const mt_measurement *measurement)
{
    const mt_graph *graph = measurement->graph;
    mt_id_list near = {0};
    MT_EACH_VALUE (value, graph) {
        if (!is_near(measurement, value))
            continue;
        const mt_node *producer = mt_value_producer(graph, value);
        if (!mt_node_moves_data(producer) || !is_near(measurement, mt_node_input(graph, producer, 0)))
            MT_PUSH(arena, near, value->id);
    }
    return near;
}
