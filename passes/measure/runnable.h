/* A snapshot made runnable: its functions inlined, since one may be called with several types, and what the
 * runtime lacks turned into standard operators. What was there before keeps its id. */
#ifndef MT_MEASURE_RUNNABLE_H
#define MT_MEASURE_RUNNABLE_H

#include "passes/measure/quantised/emulate.h"

typedef struct {
    mt_value_id original, copy;
} mt_value_copy;

typedef struct {
    const mt_graph *source, *graph;
    MT_LIST(mt_value_copy) copies; /* each value of `source` with each value of `graph` that stands for it */
    const mt_value_id *originals;  /* by value of `graph`: one that it stands for, or MT_NONE */
    mt_switches emulated;          /* quantisers that a probe must apply (quantised/quantised.h) */
    mt_switches results;           /* of operators on codes, decoded for a probe to count */
    mt_doubles doubled;
} mt_runnable;

/* Fails on a graph that cannot run: an undefined value, a cycle, missing data. `arena` owns the result. */
mt_status mt_make_runnable(mt_arena *arena, const mt_graph *source, mt_runnable *out, mt_error *err);

/* The first value of `runnable->graph` that stands for one of its source, or NULL. */
const mt_value *mt_runnable_copy(const mt_runnable *runnable, mt_value_id original);

/* Whether they are snapshots of one opened model, so that their ids mean the same. */
bool mt_graphs_related(const mt_graph *a, const mt_graph *b);

#endif
