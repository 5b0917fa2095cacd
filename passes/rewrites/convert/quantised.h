/* The parts of a quantised model that a narrow float type would break. */
#ifndef MT_CONVERT_QUANTISED_H
#define MT_CONVERT_QUANTISED_H

#include "passes/rewrites/convert/chains.h"

/* Adds the nodes with a scale that is too fine for `target`, and those that scale an integer product back. */
void mt_chains_add_quantised(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains);

#endif
