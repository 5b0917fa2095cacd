/* Where integers meet floats in a way that a narrow float type would break, as in a quantised model. */
#ifndef MT_HAZARDS_INTEGERS_H
#define MT_HAZARDS_INTEGERS_H

#include "passes/hazards/chains.h"

/* Adds the chain that begins at the node, if it has a scale that is too fine for `target`, or casts an
 * integer product or a count of elements. */
void mt_chains_add_integers(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                            const mt_node *node);

#endif
