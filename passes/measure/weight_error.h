/* A weight needs no run to be measured. */
#ifndef MT_MEASURE_WEIGHT_ERROR_H
#define MT_MEASURE_WEIGHT_ERROR_H

#include "passes/measure/measure.h"

/* Compares its data with that of `reference`. That, `backend` and `stats` may be NULL. */
mt_measured mt_measure_weight(const mt_tensor *tensor, mt_dtype round_to, const mt_backend *backend,
                              const mt_tensor *reference, mt_stats *stats);

#endif
