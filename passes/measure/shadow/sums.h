/* The sums inside a node, which no value shows. A shadow puts a Sum operator (runtime.h) after the node,
 * which watches how large they grow, and does them again in the narrow type if the back end would. */
#ifndef MT_SHADOW_SUMS_H
#define MT_SHADOW_SUMS_H

#include "passes/measure/shadow/shadow.h"

/* What the probe of `output` is to read: `exact`, which its node makes in the draft, or a Sum's result. */
mt_value_id mt_build_sum(mt_arena *arena, mt_edit *edit, mt_place place, mt_shadow *shadow,
                         const mt_value *output, mt_value_id exact);

/* What a prediction leaves out, as a sentence, or NULL. */
const char *mt_unpredicted_sums_text(mt_arena *arena, const mt_graph *graph, const mt_shadow *shadow);

#endif
