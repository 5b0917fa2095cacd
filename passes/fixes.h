/* The fixes of many findings as one plan. */
#ifndef MT_PASSES_FIXES_H
#define MT_PASSES_FIXES_H

#include "passes/pass.h"
#include "passes/rule.h"

enum { MT_MOST_FIX_PASSES = 200 };

typedef struct {
    mt_plan *plan; /* a sequence. Its notes say which fixes failed */
    size_t found;  /* findings that were asked for, before it */
    size_t
        measured; /* how many of them came from the measurement; only another run can tell if they remain */
    mt_finding_list remaining; /* such findings of its result, in the plan's arena */
} mt_fixes;

/* Takes every finding of the rules in `options->only`, or without any, the errors and warnings. Fixes that
 * differ only in their nodes become one run of their pass, and the model is checked again after each. Unwinds
 * are caught. The caller frees out->plan. */
mt_status mt_fix_all(const mt_graph *graph, const mt_check_options *options, mt_fixes *out, mt_error *err);

#endif
