/* A search for f16 begins by moving values into range, which costs no accuracy, and widens what is left. */
#ifndef MT_TUNE_RESCALED_H
#define MT_TUNE_RESCALED_H

#include "passes/measure/tune/trials.h"

/* Before the first search: the trials then start from the result of *plan. That stays NULL if nothing moves,
 * and is the caller's to free. */
mt_status mt_trials_rescale(mt_trials *trials, mt_plan **plan, mt_error *err);

#endif
