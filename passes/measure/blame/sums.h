/* Whether the sums inside a node fit f16. */
#ifndef MT_BLAME_SUMS_H
#define MT_BLAME_SUMS_H

#include "passes/measure/measure.h"

/* Whether `value`, of the measured graph, is f16 and comes from a sum that would not fit `headroom` times
 * over, or from a mean whose count does not fit. A back end that sums wide there makes the answer no; with
 * none, any device may be meant. */
bool mt_sum_overflows(const mt_measurement *measurement, const mt_value *value, double headroom);

/* For such a value: "its sum of 4096 terms reaches 4.1e5, beyond f16's 65504". */
const char *mt_sum_text(mt_arena *arena, const mt_measured *measured, double headroom);

#endif
