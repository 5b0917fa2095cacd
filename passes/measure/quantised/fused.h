/* The shadow computes what the file spells. With its default options ONNX Runtime fuses integer Q/DQ pairs
 * into kernels on codes, which can be much further off, so a yes for such a model needs that run too. */
#ifndef MT_QUANTISED_FUSED_H
#define MT_QUANTISED_FUSED_H

#include "passes/measure/attempt.h"

/* Once the outputs are judged. Where the fused run is clearly worse, its scores become the result's, with a
 * note; each value's and each output's figures stay. Costs a run of such a model, and another if it is worse.
 */
mt_status mt_judge_fused(mt_attempt *attempt, const char *activity, mt_error *err);

#endif
