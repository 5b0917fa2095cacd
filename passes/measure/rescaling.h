/* Where a run has shown the ranges already, `rescale` needs none of its own. */
#ifndef MT_MEASURE_RESCALING_H
#define MT_MEASURE_RESCALING_H

#include "passes/measure/blame/causes.h"
#include "passes/measure/reference.h"
#include "passes/pass.h"

/* The second fits sums of squares too. */
mt_remedy mt_remedy_rescale, mt_remedy_rescale_all;
#define MT_RESCALING_REMEDIES                    \
    {                                            \
        mt_remedy_rescale, mt_remedy_rescale_all \
    }

/* The plan that moves `graph` into the range of `target`, for the baseline's samples, back end and headroom;
 * NULL if there is nothing to move. The caller frees it. */
mt_status mt_plan_rescaling(const mt_reference *baseline, const mt_graph *graph, mt_dtype target,
                            mt_plan **out, mt_error *err);

#endif
