/* Settling what a model contradicts itself on. These functions end with mt_rewrite_stage if they change
 * anything, so that `rw->graph` is their result. */
#ifndef MT_REWRITES_REPAIR_H
#define MT_REWRITES_REPAIR_H

#include "passes/pass.h"

/* Element types, at every depth. Each contradiction is a site, and each that stays is listed with its reason.
 * Says whether a computed value became f16. */
bool mt_repair_types(mt_rewrite *rw);

/* The same, but the functions are inlined if one fits only some of its calls. Only that can fail. */
mt_status mt_repair_types_inlining(mt_rewrite *rw, bool *narrows, mt_error *err);

/* Declared shapes that contradict inference, a site for each. */
void mt_repair_shapes(mt_rewrite *rw);

#endif
