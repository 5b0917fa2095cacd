/* A model in f16 or bf16 is repaired by making it wide again, with the original's weights. The search for
 * that type then narrows what it can of what was narrow. */
#ifndef MT_TUNE_REPAIR_WIDENED_H
#define MT_TUNE_REPAIR_WIDENED_H

#include "passes/measure/tune/trials.h"

/* Before the first search: the trials then start from the result of *plan. That stays NULL if the model needs
 * no repair, and is the caller's to free. */
mt_status mt_trials_widen(mt_trials *trials, mt_plan **plan, mt_error *err);

#endif
