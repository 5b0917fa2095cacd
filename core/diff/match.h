/* Which node and which value of one model is which of another. */
#ifndef MT_DIFF_MATCH_H
#define MT_DIFF_MATCH_H

#include "core/graph/graph.h"

/* Maps by id, from the first model to the second and back. MT_NONE where there is no counterpart. */
typedef struct {
    uint32_t *forward, *back;
} mt_pairs;

typedef struct {
    mt_pairs nodes, values, scopes;
} mt_match;

/* Functions are paired by name, and bodies through their owners. Within a pair of scopes, what has kept all
 * its names is paired first, and weights that hold the same numbers. From those, and from the inputs and
 * outputs, pairs spread along the edges for as long as the operators agree, so a model is matched with a
 * renamed copy. One name in common settles what is left.
 *
 * Reads a few elements of each weight. Costs the size of both, times a logarithm. */
mt_match mt_match_graphs(mt_arena *arena, const mt_graph *before, const mt_graph *after);

#endif
