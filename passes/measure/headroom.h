/* Samples show how large a value gets on those samples. Others will make it larger. */
#ifndef MT_MEASURE_HEADROOM_H
#define MT_MEASURE_HEADROOM_H

#include "passes/measure/measure.h"

/* Whether `dtype` cannot hold `headroom` times the peak. A constant, or a value that is proved to fit, needs
 * none. */
bool mt_lacks_headroom(const mt_graph *graph, const mt_value *value, double peak, mt_dtype dtype,
                       double headroom);

/* The same for the sums inside a node, such as attention's scores. */
bool mt_sums_lack_headroom(const mt_graph *graph, const mt_node *node, double peak, mt_dtype dtype,
                           double headroom);

/* "reaches 57600, within 4 times of f16's 65504", or "beyond" it. */
const char *mt_headroom_text(mt_arena *arena, double peak, mt_dtype dtype, double headroom);

/* The f16 and bf16 values that fit, but not with the goal's headroom. Mere copies of one are left out. */
mt_id_list mt_values_near_limit(mt_arena *arena, const mt_measurement *measurement);

double mt_measured_peak(const mt_measured *measured); /* its largest finite magnitude, or 0 */

#endif
