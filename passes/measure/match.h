/* Which value of a reference a value should be compared with. */
#ifndef MT_MEASURE_MATCH_H
#define MT_MEASURE_MATCH_H

#include "passes/measure/runnable.h"

/* By value of `runnable->graph`: the value of `reference->graph` that should hold the same numbers, or
 * MT_NONE. */
const mt_value_id *mt_match_values(mt_arena *arena, const mt_runnable *runnable,
                                   const mt_runnable *reference);

#endif
