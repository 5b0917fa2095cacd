/* Exact preparations that other passes need too. Those that take a rewrite work on the whole model, record no
 * site, and end with mt_rewrite_stage, so that `rw->graph` is their result. What the caller has edited so far
 * is kept. After a failure the pass must fail too. */
#ifndef MT_REWRITES_TIDY_H
#define MT_REWRITES_TIDY_H

#include "passes/pass.h"

/* Raises the default domain to `version`, at every depth and in functions, keeping what each node computes.
 * Nothing happens where it is that high already. Fails, naming the node, if one cannot be carried. */
mt_status mt_raise_opset(mt_rewrite *rw, int64_t version, mt_error *err);

/* Replaces every call of a model-local function by a copy of its body, and removes the functions. Fails on
 * recursion, on imports that cannot be reconciled, and on a result beyond the limit that it states. */
mt_status mt_inline_functions(mt_rewrite *rw, mt_error *err);

/* The same on a bare edit, without inference. `copied` (it may be NULL) learns which value of a function each
 * value of the result stands for; that includes a call's own outputs, which keep their ids. Where calls nest,
 * one copy stands for a value of each function. */
mt_status mt_inline_calls(mt_edit *edit,
                          void (*copied)(void *context, mt_value_id original, mt_value_id copy),
                          void *context, mt_error *err);

/* Puts each node after those that make what it reads. Nodes on a cycle stay out of order. */
void mt_sort_nodes(mt_rewrite *rw);

#endif
