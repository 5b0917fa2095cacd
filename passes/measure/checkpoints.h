/* What runs of similar models leave behind, so that the next can begin at the first stage that differs.
 *
 * A checkpoint is a cut between two stages, with all the values that cross it in every sample, and all that
 * the probes before it saw. A run that begins at one fills its trace just as a whole run would. */
#ifndef MT_MEASURE_CHECKPOINTS_H
#define MT_MEASURE_CHECKPOINTS_H

#include "passes/measure/trace.h"

typedef struct mt_checkpoints mt_checkpoints;

/* For snapshots of `graph`'s model, measured against one reference; both outlive `arena`. They hold at most
 * 256 MiB, or MANTISSA_CHECKPOINT_BYTES, and less where memory is short. NULL if they may hold nothing. */
mt_checkpoints *mt_checkpoints_new(mt_arena *arena, const mt_graph *graph);

/* Asks for a shadow with the stages that they need. */
void mt_checkpoints_prepare(const mt_checkpoints *all, mt_rounding *rounding);

/* In place of mt_trace_run, for a trace that has no steps and keeps no inner value. Afterwards, the
 * `first_stage` of its job tells where it began. It cannot run again. */
mt_status mt_checkpoints_run(mt_checkpoints *all, mt_trace *trace, const char *activity,
                             mt_job_outcome *outcome, mt_error *err);

#endif
