/* The float8 passes. What their rules ask of them is in the header beside each. */
#ifndef MT_FLOAT8_FLOAT8_H
#define MT_FLOAT8_FLOAT8_H

#include "passes/pass.h"

enum { MT_FLOAT8_OPSET = 19 };

extern const mt_pass mt_pass_fp8_reinterpret, mt_pass_fp8_guard, mt_pass_fp8_lower, mt_pass_fp8_repair,
    mt_pass_fp8_rescale, mt_pass_fp8_requantize, mt_pass_reinterpret;

/* ---- Without a plan. Each rewrites all that it can of the edit's base, and leaves inference to the caller.
 * A node's output keeps its id. Guard first, finish that edit, then lower: lowering hides the scales. */

void mt_fp8_guard_all(mt_edit *edit);

/* Leaves the nodes that stand below opset 19. */
void mt_fp8_lower_all(mt_edit *edit);

#endif
