/* Search over the nodes, values and operators of a snapshot, at every depth. It runs in slices, so that a key
 * is never kept waiting by a large model. A pattern without capitals matches either case. */
#ifndef MT_VIEWS_MODEL_SEARCH_H
#define MT_VIEWS_MODEL_SEARCH_H

#include "tui/views/model/outline.h"

/* All zero is idle. */
typedef struct {
    char pattern[512];
    uint32_t at, remaining; /* the next place to try, and how many are untried */
    bool backward, wrapped;
    mt_spot found; /* MT_ROW_NONE until then */

    /* For each block of places, the runs of up to three letters that occur in it: most can then be skipped.
     */
    mt_arena arena;
    struct mt_sieve *sieves;
    uint32_t sieved; /* blocks so far */
} mt_outline_search;

/* Where the pattern first occurs in `text`, or NULL. */
const char *mt_search_in(const char *text, const char *pattern);

/* Begins at `from`. A whole name or a #N wins over a part of a name that comes sooner. */
void mt_search_begin(mt_outline_search *search, const mt_outline *outline, mt_spot from);

/* Begins just after, or before, the selection. */
void mt_search_again(mt_outline_search *search, const mt_outline *outline, bool backward);

/* Tries up to `places` more. True when the search is over, with or without a match. */
bool mt_search_continue(mt_outline_search *search, const mt_outline *outline, uint32_t places);

/* Sieves one more block, in about a tenth of a millisecond. False when all are done. */
bool mt_search_prepare(mt_outline_search *search, const mt_outline *outline);

/* For when the snapshot changes, and at the end. Keeps the pattern. */
void mt_search_forget(mt_outline_search *search);

#endif
