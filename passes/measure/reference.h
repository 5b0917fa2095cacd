/* A reference that has run once, against which any number of snapshots can then be measured. */
#ifndef MT_MEASURE_REFERENCE_H
#define MT_MEASURE_REFERENCE_H

#include "passes/measure/measure.h"
#include "passes/measure/runnable.h"
#include "passes/measure/trace.h"

typedef struct {
    mt_runnable model;
    mt_samples feeds; /* bound to the graph that it was opened for */
    mt_trace trace;
    mt_job_outcome outcome;
    bool made_up_inputs;
    mt_words notes;
} mt_reference;

/* Reads or makes up inputs for `graph`, and runs `reference` on them. The result lives in `arena`. */
mt_status mt_reference_open(mt_arena *arena, const mt_graph *graph, const mt_graph *reference,
                            const mt_input_options *inputs, mt_reference *out, mt_error *err);

/* `graph` has the inputs of the one that it was opened for. A run that stops early still gives a
 * measurement, with its `failure` set. The caller frees *out. */
mt_status mt_reference_measure(const mt_reference *baseline, const mt_graph *graph, mt_dtype as,
                               const char *activity, mt_measurement **out, mt_error *err);

/* ---- The steps of making a measurement */

/* A weight needs no run: its data is compared with that of `reference`, which may be NULL. `stats` may be
 * NULL. */
mt_measured mt_measure_weight(const mt_tensor *tensor, mt_dtype round_to, const mt_tensor *reference,
                              mt_stats *stats);

/* The nodes of the main graph or a function, but for Constants: each after its bodies and what it reads. */
mt_id_list mt_nodes_as_run(mt_arena *arena, const mt_graph *graph, mt_scope_id root);

/* Sets `added_error` and `reach` in `values`, which are by value of the runnable graph, and gives them in the
 * order in which they are first needed: a weight or an input where it is first read. With `stopped`, the
 * outputs are not known, and any error may be the one that matters. */
mt_id_list mt_rank_values(mt_arena *arena, const mt_graph *graph, mt_measured *const *values, bool stopped);

/* The nodes that add any error, the worst first. */
mt_id_list mt_rank_nodes(mt_arena *arena, const mt_measurement *measurement);

#endif
