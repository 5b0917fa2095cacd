/* Data that crosses the edge of a subgraph or a function, where a value becomes another without being
 * computed. */
#ifndef MT_MEASURE_LINKS_H
#define MT_MEASURE_LINKS_H

#include "core/graph/graph.h"

typedef struct {
    mt_id_list *sources, *targets; /* by value: those that become it, and those that it becomes */
    bool *is_conduit;              /* by node: an If, a Loop, a Scan or a call, which only passes data on */
} mt_links;

mt_links mt_links_find(mt_arena *arena, const mt_graph *graph);

#endif
