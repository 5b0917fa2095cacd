/* What a search works with. It makes a plan, has it measured, and accepts it or goes on. Every trial is a
 * real plan, so the model that comes out is one that was measured.
 *
 * A search may be cancelled anywhere, and its result is then whatever is here. So it writes its reasons into
 * a plan before it accepts it or tries the next. */
#ifndef MT_TUNE_TRIALS_H
#define MT_TUNE_TRIALS_H

#include "passes/measure/reference.h"
#include "passes/measure/tune/tune.h"

typedef struct {
    mt_plan *plan;
    mt_measurement *measurement;
    mt_narrowness narrowness;
    bool is_pointless; /* it leaves so much wide that meeting the tolerance is no success */
    bool is_unsafe;    /* for other inputs, so it is not the result however close it came */
    uint64_t bytes;    /* these two as in mt_tuning */
    mt_raised_list raised;
} mt_trial;

typedef struct {
    mt_arena *arena;       /* outlasts the search */
    const mt_graph *graph; /* what the plans start from */
    const mt_tune_options *options;
    mt_tuning *result;           /* a search sets `ran_out`, `narrow_error` and `wide_error` */
    mt_reference baseline;       /* has run on all the samples */
    mt_checkpoints *checkpoints; /* of the trials so far, or NULL */
    mt_id_list samples;          /* those that trials may see */
    size_t last_run;             /* the count of runs at which this search must end */
    double aim;                  /* below the tolerance: the score to reach where that costs little */
    mt_trial latest, accepted, closest;
    void *state; /* the search's own, from its first call to its second */
} mt_trials;

/* A search has at least MT_TUNE_FEWEST_RUNS - 1 runs, and leaves at least one trial. If a held-back sample
 * misses, it is called once more, afresh. */
typedef mt_status mt_search(mt_trials *trials, mt_error *err);

mt_search mt_search_half;   /* for f16 and bf16: half/ */
mt_search mt_search_mixed;  /* for the formats of `quantize`: mixed/ */
mt_search mt_search_repair; /* of a quantised model: repair/ */

size_t mt_trials_left(const mt_trials *trials);

/* Measures the plan that the search has put in `latest`, having retired the one before. The search then fills
 * in the rest of the trial. */
mt_status mt_trials_measure(mt_trials *trials, mt_error *err);

/* `latest`, which is within the tolerance, becomes the result. */
void mt_trials_accept(mt_trials *trials);

/* `latest` becomes `closest`, if it is that, is safe and narrows anything; otherwise it is dropped. */
void mt_trials_retire(mt_trials *trials);

void mt_trial_drop(mt_trial *trial);

#endif
