/* The passes of this family. */
#ifndef MT_REWRITES_TIDY_PASSES_H
#define MT_REWRITES_TIDY_PASSES_H

#include "passes/pass.h"

extern const mt_pass mt_pass_prune, mt_pass_sort, mt_pass_inline_functions, mt_pass_raise_opset;

#endif
