/* The search for the least that must stay wide. */
#ifndef MT_TUNE_TUNE_H
#define MT_TUNE_TUNE_H

#include "passes/measure/measure.h"
#include "passes/pass.h"

typedef struct {
    mt_measure_options measure; /* with the goal, which every sample must meet */
    mt_dtype to;                /* f16 or bf16 */
    size_t most_runs;           /* the reference's included; at least MT_TUNE_FEWEST_RUNS */
} mt_tune_options;

enum { MT_TUNE_FEWEST_RUNS = 4, MT_TUNE_USUAL_RUNS = 30 };

/* How much of a model is in the narrow type. Casts and other nodes that compute nothing are left out. */
typedef struct {
    size_t nodes, narrow_nodes;       /* that give floats */
    uint64_t weights, narrow_weights; /* in float elements */
} mt_narrowness;

typedef struct {
    mt_plan *plan;               /* of `convert`. Its skipped entries have the search's reasons */
    mt_measurement *measurement; /* of the plan's result */
    bool met;                    /* otherwise the plan is the conversion that came closest */
    bool ran_out;                /* of runs, while some kept nodes were still to be tried */
    double narrow_error;         /* with nothing kept */
    double wide_error;           /* with everything kept, or NaN if that was not needed */
    size_t runs;
    mt_narrowness narrowness; /* of the plan's result */
} mt_tuning;

/* Unwinds are caught. The caller frees the plan and the measurement. */
mt_status mt_tune(const mt_graph *graph, const mt_graph *reference, const mt_tune_options *options,
                  mt_tuning *out, mt_error *err);

#endif
