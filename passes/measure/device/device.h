/* Measuring on an execution provider, in the model's own types. The outputs come from a run of the file as a
 * user would load it. All other values come from a run in stages (staged.h). */
#ifndef MT_DEVICE_DEVICE_H
#define MT_DEVICE_DEVICE_H

#include "passes/measure/attempt.h"

/* In place of the shadow's run: fills the attempt's trace and `conduct`, and the result's placement and
 * failure. A model that does not run is a result; a provider that is missing, or takes no node, is not. */
mt_status mt_device_run(mt_attempt *attempt, const char *activity, mt_job_outcome *outcome, mt_error *err);

/* Only the run of the file, which fills the trace's outputs or the result's failure. */
mt_status mt_run_untouched(mt_attempt *attempt, const char *provider, const char *activity, mt_error *err);

/* Once the outputs are judged: a note, if they are much further off than in the run in stages. */
void mt_device_note_gap(mt_attempt *attempt);

/* The script line that cuts the node out as a model of its own, or NULL for one outside the main graph. */
const char *mt_extract_line(mt_arena *arena, const mt_graph *graph, const mt_node *node);

#endif
