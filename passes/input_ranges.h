/* `--range NAME=LOW,HIGH`: reading one, and the bounds for inputs that lie within them. */
#ifndef MT_INPUT_RANGES_H
#define MT_INPUT_RANGES_H

#include "core/analysis/bounds.h"
#include "passes/args.h"

/* False unless LOW and HIGH are numbers, in that order. They may be infinite. *name is in `arena`. */
bool mt_range_parse(mt_arena *arena, const char *word, const char **name, mt_span *span);

/* The bounds of the flow's graph, with no limit on the effort, for inputs within each --range of `args`. */
mt_status mt_bounds_in_ranges(mt_arena *arena, const mt_flow *flow, const mt_args *args, mt_bounds **out,
                              mt_error *err);

#endif
