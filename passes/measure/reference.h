/* A reference that has run once, against which any number of snapshots can then be measured. */
#ifndef MT_MEASURE_REFERENCE_H
#define MT_MEASURE_REFERENCE_H

#include "passes/measure/checkpoints.h"
#include "passes/measure/measure.h"
#include "passes/measure/runnable.h"
#include "passes/measure/trace.h"

typedef struct {
    mt_measure_options options; /* its text is the caller's */
    mt_runnable model;
    mt_samples feeds;  /* bound to the graph that it was opened for */
    mt_id_list chosen; /* the one that ran, of a part; else none */
    const mt_steps *steps;
    mt_trace trace;
    mt_job_outcome outcome;
    bool made_up_inputs;
    bool in_search; /* many snapshots will be measured, so a provider's narrow sums are not tried in f32 */
    mt_checkpoints *checkpoints; /* at which a measurement may begin, and to which it adds; or NULL */
    mt_words notes;
} mt_reference;

/* For a note: "'a', 'b', 'c', 'd' and 3 more". */
const char *mt_names_text(mt_arena *arena, mt_words names);

/* Reads or makes up inputs for `graph`, and runs `reference` on them. The result lives in `arena`. */
mt_status mt_reference_open(mt_arena *arena, const mt_graph *graph, const mt_graph *reference,
                            const mt_measure_options *options, mt_reference *out, mt_error *err);

/* `graph` has the inputs of the one that it was opened for. `samples` are indices into the feeds, rising;
 * with none, all are measured. Random operators draw in turn, so a model with any runs all the samples, and
 * its inner values' figures are over all. A run that stops early still gives a measurement, with its
 * `failure` set. The caller frees *out. */
mt_status mt_reference_measure(const mt_reference *baseline, const mt_graph *graph, mt_id_list samples,
                               const char *activity, mt_measurement **out, mt_error *err);

#endif
