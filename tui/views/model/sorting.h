/* The order of a list's rows. It is worked out only as far as rows are asked for, so that the first screenful
 * of a long list costs one pass over it. */
#ifndef MT_VIEWS_MODEL_SORTING_H
#define MT_VIEWS_MODEL_SORTING_H

#include "core/base/arena.h"

#include <stdbool.h>

/* Texts rise, with the numbers in them by value. Numbers fall. NaN comes last either way, and ties keep their
 * order. */
typedef struct {
    double number;
    const char *text; /* or NULL; it must outlast the order */
} mt_sort_key;

/* All zero leaves the rows as they are. */
typedef struct {
    size_t column; /* from 1; or 0 */
    bool reversed;
    uint64_t edition; /* of the rows, for whoever makes the keys */

    mt_arena arena;
    size_t count, filled; /* whoever makes the keys may take several turns, and counts them here */
    mt_sort_key *keys;    /* by item; NULL until they are made */
    uint32_t *items;      /* by row */
    bool *settled;        /* by row */
} mt_sorting;

/* Starts again with `count` items, and gives their keys to be filled. */
mt_sort_key *mt_sorting_begin(mt_sorting *sorting, size_t count);

/* Frees the order, and keeps the choice of a column. */
void mt_sorting_forget(mt_sorting *sorting);

size_t mt_sorting_item(mt_sorting *sorting, size_t row);

#endif
