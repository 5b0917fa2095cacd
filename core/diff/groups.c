#include "core/diff/groups.h"

#include <stdlib.h>
#include <string.h>

static const mt_diff_subject ORDER[] = {MT_DIFF_INTERFACE, MT_DIFF_WEIGHT, MT_DIFF_MODEL,
                                        MT_DIFF_NODE,      MT_DIFF_TYPE,   MT_DIFF_NAME};
_Static_assert(MT_COUNT(ORDER) == MT_DIFF_SUBJECT_COUNT, "a place for each subject");

static bool is_ranked(const mt_difference *entry)
{
    return entry->data && entry->data->measured && entry->data->differing;
}

static int compare_kinds(const mt_difference *a, const mt_difference *b)
{
    if (is_ranked(a) || is_ranked(b))
        return is_ranked(b) - is_ranked(a);
    return a->change != b->change ? (int)b->change - (int)a->change : strcmp(a->group, b->group);
}

static int by_kind(const void *left, const void *right)
{
    const mt_difference *a = *(const mt_difference *const *)left, *b = *(const mt_difference *const *)right;
    int order = compare_kinds(a, b);
    return order ? order : (a > b) - (a < b);
}

static int by_interest(const void *left, const void *right)
{
    const mt_diff_group *a = left, *b = right;
    if (a->is_ranked == b->is_ranked && a->change == b->change && a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return compare_kinds(a->entries[0], b->entries[0]);
}

static void add_groups(mt_arena *arena, mt_diff_subject subject, const mt_differences *list,
                       mt_diff_groups *groups)
{
    const mt_difference **entries = MT_NEW_ARRAY(arena, const mt_difference *, list->count);
    for (size_t i = 0; i < list->count; i++)
        entries[i] = &list->items[i];
    qsort(entries, list->count, sizeof(const mt_difference *), by_kind);
    size_t first = groups->count;
    for (size_t i = 0; i < list->count; i++) {
        const mt_difference *entry = entries[i];
        if (!i || compare_kinds(entries[i - 1], entry))
            MT_PUSH(arena, *groups,
                    (mt_diff_group){subject, entry->change,
                                    is_ranked(entry) ? "with other numbers" : entry->group, is_ranked(entry),
                                    .entries = entries + i});
        groups->items[groups->count - 1].count++;
    }
    qsort(groups->items + first, groups->count - first, sizeof *groups->items, by_interest);
}

mt_diff_groups mt_diff_group_all(mt_arena *arena, const mt_diff *diff)
{
    mt_diff_groups groups = {0};
    for (size_t i = 0; i < MT_COUNT(ORDER); i++)
        if (diff->of[ORDER[i]].count)
            add_groups(arena, ORDER[i], &diff->of[ORDER[i]], &groups);
    return groups;
}
