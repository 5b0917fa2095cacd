/* What is wrong with a measured model, and a fix that was seen to help. */
#ifndef MT_BLAME_DIAGNOSIS_H
#define MT_BLAME_DIAGNOSIS_H

#include "passes/measure/blame/causes.h"
#include "passes/measure/reference.h"

enum { MT_USUAL_TRIALS = 6 };

typedef struct {
    const char *line;          /* of a script; NULL if nothing that was tried helped */
    const mt_cause_kind *kind; /* whose remedy it is; NULL for nodes to keep, which serve all causes */
    mt_id_list kept;           /* with a `kind`, the nodes that one could keep instead, which was not tried */
    double score;              /* with it, over all samples */
    double fused_score;        /* the same with the runtime's fusions, where that is worse; else 0 */
} mt_fix;

typedef struct mt_diagnosis {
    mt_goal goal; /* the user's if that is a gate and is missed; else an error of MT_BAD_ERROR */
    double score; /* the worst sample's, by that goal */
    bool fails;
    mt_causes causes;
    mt_fix fix;
    bool may_try;         /* trials were allowed */
    bool stopped;         /* by the user, during them */
    size_t trials;        /* how many fixes were run */
    bool meets_interface; /* a narrow input or output of the model cannot hold its values */
} mt_diagnosis;

/* Sets measurement->diagnosis, without a run and so without a fix. `gated`: to miss its goal is to fail. */
mt_diagnosis *mt_diagnose(mt_measurement *measurement, bool gated);

/* The same, and where the model fails it applies up to `options.trials` fixes to copies of the snapshot and
 * runs them against `baseline`: each on the worst sample, and on all only if it helps there. A fix helps if
 * it halves the score or meets the goal. Cancelling ends the trials, and leaves the best fix so far. */
void mt_diagnose_and_try(const mt_reference *baseline, mt_measurement *measurement);

/* Whether the fix that was found is one for this cause. */
bool mt_fix_serves(const mt_fix *fix, const mt_cause *cause);

/* "takes the error from 0.4 to 0.002" */
const char *mt_fix_effect(mt_arena *arena, const mt_diagnosis *diagnosis);

#endif
