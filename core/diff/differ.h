/* One comparison of two models: what diff.c and diff_weights.c share. */
#ifndef MT_DIFF_DIFFER_H
#define MT_DIFF_DIFFER_H

#include "core/diff/diff.h"
#include "core/diff/match.h"

typedef struct {
    mt_arena *arena;
    const mt_graph *before, *after;
    mt_match match;
    uint32_t *places; /* by value id of either model; all zero between uses */
    mt_diff diff;
} mt_differ;

/* `scope` is one of the model that has the thing. */
void mt_differ_add(mt_differ *d, mt_diff_subject subject, mt_scope_id scope, mt_difference entry);

/* Lists a value whose name is not its counterpart's, unless it is listed as an input or an output. */
void mt_differ_add_rename(mt_differ *d, const mt_value *old, const mt_value *new);

/* "from -> to" */
const char *mt_differ_arrow(mt_differ *d, const char *from, const char *to);

void mt_differ_weights(mt_differ *d);

#endif
