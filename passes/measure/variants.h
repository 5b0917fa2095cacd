/* Many variants of one model, for little more than the part of a run that follows each one's changes.
 *
 * The model is loaded once, in stages. For each sample it advances stage by stage, and from each cut the
 * variants that first differ there run on to the outputs. So memory holds the values at one cut, and one
 * variant's. The model runs in f32, and nothing is rounded but what a variant changes. */
#ifndef MT_MEASURE_VARIANTS_H
#define MT_MEASURE_VARIANTS_H

#include "core/analysis/quant_round.h"
#include "core/runtime/arrays.h"
#include "passes/measure/metrics.h"

/* One of the last three is set. */
typedef struct {
    mt_value_id value;
    const mt_tensor *numbers;  /* take the place of a weight of the main graph */
    const mt_rounder *rounder; /* quantises what a node computes */
    mt_dtype round_to;         /* rounds it */
} mt_alteration;

typedef MT_LIST(mt_alteration) mt_variant;

typedef struct {
    const mt_graph *graph;
    mt_samples feeds; /* bound to it */
    mt_metric metric;
    const bool *judged; /* by the position of an output */
    double seconds;     /* that all of it may take, or 0 */
    const char *activity;
} mt_variant_setup;

/* Each variant's score against the unchanged model: that of the worst judged output on the worst sample, or
 * NaN if nothing was compared. A variant changes a value at most once. Adds to *runs how many whole runs of
 * one sample all this amounted to, by the count of stages. May unwind. */
mt_status mt_variants_score(const mt_variant_setup *setup, const mt_variant *variants, size_t count,
                            double *scores, double *runs, mt_error *err);

#endif
