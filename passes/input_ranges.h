/* `--range NAME=LOW,HIGH`: what the user knows of the inputs, for the bounds. */
#ifndef MT_INPUT_RANGES_H
#define MT_INPUT_RANGES_H

#include "core/analysis/bounds.h"
#include "passes/args.h"

/* The bounds of the flow's graph, with no limit on the effort, for inputs within each --range of `args`. */
mt_status mt_bounds_in_ranges(mt_arena *arena, const mt_flow *flow, const mt_args *args, mt_bounds **out,
                              mt_error *err);

#endif
