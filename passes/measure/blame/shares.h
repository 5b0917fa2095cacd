/* Whose rounding an output's error is, from one measurement. */
#ifndef MT_BLAME_SHARES_H
#define MT_BLAME_SHARES_H

#include "core/analysis/flow.h"
#include "passes/measure/measure.h"

/* The part of the outputs' squared error that comes from one reader taking one value rounded. */
typedef struct {
    mt_value_id value;
    mt_node_id reader; /* MT_NONE where the value leaves its scope */
    double part;
    bool is_inner; /* of the sums inside the value's producer, which alone need be wide to spare it */
} mt_share;

typedef MT_LIST(mt_share) mt_shares;

/* For the outputs beyond `tolerance`. The parts are estimates, and add up to 1. */
mt_shares mt_error_shares(mt_arena *arena, const mt_measurement *measurement, const mt_flow *flow,
                          double tolerance);

#endif
