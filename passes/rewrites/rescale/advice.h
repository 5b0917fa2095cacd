/* What `rescale` would do, without an edit: for the rules and searches that offer it. */
#ifndef MT_RESCALE_ADVICE_H
#define MT_RESCALE_ADVICE_H

#include "passes/args.h"
#include "passes/rewrites/rescale/extents.h"

typedef struct {
    const char *line;  /* "apply rescale --to f16 --shifts ...", or NULL if it would do nothing */
    mt_words moves;    /* for each site, the value and its range before and after */
    const bool *mends; /* by value: it is scaled and then fits, by a move that leaves no Mul out of range */
} mt_rescale_advice;

/* Without `seen` among the sources it goes by the bounds, as the pass does. */
mt_rescale_advice mt_rescale_advise(mt_arena *arena, const mt_graph *graph, mt_extent_sources sources,
                                    bool all_squares);

#endif
