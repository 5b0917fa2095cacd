/* Angles in signal processing, such as a vocoder's, which a narrow float type would break. */
#ifndef MT_HAZARDS_ANGLES_H
#define MT_HAZARDS_ANGLES_H

#include "passes/hazards/chains.h"

/* Adds what leads to the node, if that is the Sin or Cos of a running sum, or ends a spelt-out atan2. */
void mt_chains_add_angles(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                          const mt_node *node);

#endif
