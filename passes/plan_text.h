/* Between a plan and its script line, where the sites that a user left are the word after --leave. */
#ifndef MT_PASSES_PLAN_TEXT_H
#define MT_PASSES_PLAN_TEXT_H

#include "passes/pass.h"
#include "passes/select.h"

/* The words are a pass's name, then its arguments. */
mt_status mt_pass_read(mt_arena *arena, const char *const *words, size_t count, const mt_pass **pass,
                       mt_args *args, mt_error *err);

/* A site with no place in the base has a term of its own in --leave: whole:K for the Kth that covers the
 * whole model, and node:K or made:K for the Kth node or value that an earlier stage of the pass added. */
enum { MT_UNPLACED_WHOLE, MT_UNPLACED_NODE, MT_UNPLACED_VALUE, MT_UNPLACED_KINDS };

/* The sites whose flag is set (one for each of plan->sites); NULL if none is. */
const char *mt_leave_word(mt_arena *arena, const mt_plan *plan, const bool *left);

/* Adds each K to its kind's list, rising. Both results begin empty. */
mt_status mt_leave_read(mt_arena *arena, const mt_graph *base, const char *word, mt_selection *placed,
                        mt_id_list unplaced[MT_UNPLACED_KINDS], mt_error *err);

#endif
