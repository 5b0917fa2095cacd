/* The making of one measurement, which measurement.c, outputs.c and dump.c share. */
#ifndef MT_MEASURE_ATTEMPT_H
#define MT_MEASURE_ATTEMPT_H

#include "passes/measure/reference.h"

/* An output's tensors over all runs, on both sides. Either may be NULL. */
typedef struct {
    mt_value_id value; /* of the runnable graph */
    const mt_kept *got, *want;
} mt_output_pair;

typedef struct {
    mt_arena *scratch, *lasting;
    const mt_reference *baseline;
    mt_id_list samples; /* those to judge, rising */
    mt_runnable runnable;
    const mt_value_id *matches;
    mt_stepping stepping;
    mt_shadow shadow;
    mt_trace trace;
    const mt_conduct *conduct; /* by value of the runnable graph, after a run on a provider */
    bool histograms;
    bool *scope_ran;       /* by scope of the runnable graph */
    mt_measured **values;  /* by its values */
    mt_output_pair *pairs; /* beside the result's `outputs` */
    mt_measurement result;
} mt_attempt;

/* Makes `trace` for the job of `shadow`, ready to run and to compare with the reference. */
void mt_attempt_open_trace(mt_attempt *attempt);

/* The type of a tensor of that shape; NULL for one of very high rank. */
const mt_type *mt_shape_as_run(mt_arena *arena, mt_dtype dtype, uint32_t rank, const int64_t *dims);

/* Compares the whole tensors that the two traces kept of the outputs, whatever ran. It fills all that the
 * result says of outputs, samples and steps, and the outputs' entries in `values`. */
void mt_judge_outputs(mt_attempt *attempt);

/* Writes model.npz and reference.npz, once the outputs are judged. */
mt_status mt_dump(mt_attempt *attempt, const char *folder, mt_error *err);

/* Fills the result's `watched` instead. */
void mt_keep_watched(mt_attempt *attempt);

#endif
