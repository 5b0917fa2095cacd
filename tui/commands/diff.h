/* What `diff` found, for the screen to step through. */
#ifndef MT_COMMANDS_DIFF_H
#define MT_COMMANDS_DIFF_H

#include "core/diff/groups.h"

/* It lives in the reply's arena, which also owns a model that was opened for it. */
typedef struct mt_diff_answer {
    const mt_graph *before;
    const char *headline;
    mt_diff_groups groups;
} mt_diff_answer;

const char *mt_diff_subject_title(mt_diff_subject subject);

/* All that is known of it beyond its name: "f32 -> i8; error 0.02, ...". */
const char *mt_difference_text(mt_arena *arena, const mt_difference *entry);

#endif
