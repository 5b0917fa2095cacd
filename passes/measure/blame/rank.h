/* From each value's error to who is to blame. */
#ifndef MT_BLAME_RANK_H
#define MT_BLAME_RANK_H

#include "passes/measure/measure.h"

/* The nodes of the main graph or a function, but for Constants: each after its bodies and what it reads. */
mt_id_list mt_nodes_as_run(mt_arena *arena, const mt_graph *graph, mt_scope_id root);

/* Sets `added_error` and `reach` in `values`, which are by value of the runnable graph, and gives them in the
 * order in which they are first needed: a weight or an input where it is first read. With `stopped`, the
 * outputs are not known, and any error may be the one that matters. */
mt_id_list mt_rank_values(mt_arena *arena, const mt_graph *graph, mt_measured *const *values, bool stopped);

/* The nodes that add any error, the worst first. */
mt_id_list mt_rank_nodes(mt_arena *arena, const mt_measurement *measurement);

#endif
