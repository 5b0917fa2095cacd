/* What a score that meets its goal leaves out. Whoever says yes says these beside it. */
#ifndef MT_MEASURE_CAVEATS_H
#define MT_MEASURE_CAVEATS_H

#include "passes/measure/measure.h"

/* One sentence each: judged outputs that gave no figure or were empty, integers that changed within the
 * tolerance, and subgraphs that did not run. */
mt_words mt_caveats_of(mt_arena *arena, const mt_measurement *measurement);

#endif
