/* Settling what a model contradicts itself on. Both functions end with mt_rewrite_stage if they change
 * anything, so that `rw->graph` is their result. */
#ifndef MT_REWRITES_REPAIR_H
#define MT_REWRITES_REPAIR_H

#include "passes/pass.h"

/* Element types, at every depth. Each contradiction is a site, and each that stays is listed with its reason.
 * With `may_inline`, the functions are inlined if one fits only some of its calls, and only that can fail.
 * *narrows, unless that is NULL, learns whether a computed value became f16. */
mt_status mt_repair_types(mt_rewrite *rw, bool may_inline, bool *narrows, mt_error *err);

/* Declared shapes that contradict inference, a site for each. */
void mt_repair_shapes(mt_rewrite *rw);

#endif
