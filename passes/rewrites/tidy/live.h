/* What the outputs of a model depend on. */
#ifndef MT_REWRITES_TIDY_LIVE_H
#define MT_REWRITES_TIDY_LIVE_H

#include "core/graph/graph.h"

typedef struct {
    const bool *nodes, *values; /* by id */
} mt_live;

/* All that `roots` depend on: a node needs its inputs, the outputs of its bodies and the outputs of the
 * function that it calls. The search does not go behind the values in `stops`. Costs the size of the graph.
 */
mt_live mt_find_live(mt_arena *arena, const mt_graph *graph, const mt_id_list *roots,
                     const mt_id_list *stops);

/* Adds the values that a scope lists as its outputs. */
void mt_add_scope_outputs(mt_arena *arena, const mt_scope *scope, mt_id_list *values);

/* The functions that the main graph does not reach through any call. */
mt_id_list mt_uncalled_functions(mt_arena *arena, const mt_graph *graph);

#endif
