/* Which node of one model is which node of another. */
#ifndef MT_GRAPH_MATCH_H
#define MT_GRAPH_MATCH_H

#include "core/graph/graph.h"

/* Maps by id, from the first model to the second and back. MT_NONE where there is no counterpart. */
typedef struct {
    uint32_t *forward, *back;
} mt_pairs;

typedef struct {
    mt_pairs nodes, scopes;
} mt_match;

/* Functions are paired by name, and bodies through their owners. Within a pair of scopes, nodes are paired by
 * the first of these that fits: being the same node of one opened file; name and first output; name; operator
 * and first output; operator and inputs; first output. Costs the size of both, times a logarithm. */
mt_match mt_match_graphs(mt_arena *arena, const mt_graph *before, const mt_graph *after);

#endif
