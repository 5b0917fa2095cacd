/* A diff in the order in which a person wants it: alike differences together, and those that matter first. */
#ifndef MT_DIFF_GROUPS_H
#define MT_DIFF_GROUPS_H

#include "core/diff/diff.h"

typedef struct {
    mt_diff_subject subject;
    mt_diff_change change;
    const char *label; /* what they have in common */
    bool is_ranked;    /* the weights whose numbers differ, the worst first */
    size_t count;
    const mt_difference *const *entries;
} mt_diff_group;

typedef MT_LIST(mt_diff_group) mt_diff_groups;

/* The interface, weights, versions, nodes, types and names. Within each, changes come before removals and
 * additions, and small groups before large ones, which are the work of a tool. Points into `diff`. */
mt_diff_groups mt_diff_group_all(mt_arena *arena, const mt_diff *diff);

#endif
