/* From each value's error to who is to blame. */
#ifndef MT_BLAME_RANK_H
#define MT_BLAME_RANK_H

#include "passes/measure/measure.h"
#include "passes/measure/runnable.h"

/* The nodes of the main graph or a function, but for Constants: each after its bodies and what it reads. */
mt_id_list mt_nodes_as_run(mt_arena *arena, const mt_graph *graph, mt_scope_id root);

/* Sets `added_error`, `reach`, `felt`, `harm` and `tipped` in `values`, which are by value of the runnable
 * graph, and gives them in the order in which they are first needed: a weight or an input where it is first
 * read. With `stopped`, the outputs are not known, and any error may be the one that matters. An integer that
 * a Cast shows to be off gets an entry, in `lasting`. */
mt_id_list mt_rank_values(mt_arena *arena, mt_arena *lasting, const mt_runnable *runnable,
                          mt_measured **values, bool stopped);

/* By `harm`, and among equals what tips a decision, then by the error that was added. */
bool mt_does_more_harm(const mt_measured *a, const mt_measured *b);

/* The nodes that add any error, by their harm, the worst first. */
mt_id_list mt_rank_nodes(mt_arena *arena, const mt_measurement *measurement);

#endif
