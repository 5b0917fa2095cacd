/* Several plans, each on the result of the one before, as one plan: one preview, one step in the history, and
 * a line for each in a recipe. */
#ifndef MT_PASSES_SEQUENCE_H
#define MT_PASSES_SEQUENCE_H

#include "passes/pass.h"

/* A plan that changes nothing yet. Of `title` only the name is read. The caller frees the result. */
mt_plan *mt_sequence_begin(const mt_graph *graph, const mt_pass *title);

/* Takes `part`, even if this unwinds. Its base is the result so far. A sequence adds its own parts. */
void mt_sequence_add(mt_plan *sequence, mt_plan *part);

/* Any plan again, leaving the sites whose flag is set (one for each of plan->sites). Unwinds are caught. */
mt_status mt_plan_revise(const mt_plan *plan, const bool *left, mt_plan **out, mt_error *err);

#endif
