/* The sums inside a node, which no value shows. A shadow probes the node with a Sum operator (runtime.h),
 * which watches how large they grow, and does them again in the narrow type if the back end would. */
#ifndef MT_SHADOW_SUMS_H
#define MT_SHADOW_SUMS_H

#include "passes/measure/shadow/shadow.h"

/* Makes `output` from `exact`, which its node makes in the draft. False if a plain Probe is to do that. */
bool mt_build_sum(mt_arena *arena, mt_edit *edit, mt_place place, mt_shadow *shadow, const mt_value *output,
                  mt_value_id exact);

/* What a prediction leaves out, as a sentence, or NULL. */
const char *mt_unpredicted_sums_text(mt_arena *arena, const mt_graph *graph, const mt_shadow *shadow);

#endif
