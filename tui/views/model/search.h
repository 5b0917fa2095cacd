/* Search over the nodes, values and operators of a snapshot, at every depth. It runs in slices, so that a key
 * is never kept waiting by a large model. A pattern without capitals matches either case. */
#ifndef MT_VIEWS_MODEL_SEARCH_H
#define MT_VIEWS_MODEL_SEARCH_H

#include "tui/views/model/outline.h"

typedef struct {
    char pattern[512];
    uint32_t at, remaining; /* the next place to try, and how many are untried */
    bool backward, wrapped;
    mt_spot found; /* MT_ROW_NONE until then */
} mt_search;

/* Where the pattern first occurs in `text`, or NULL. */
const char *mt_search_in(const char *text, const char *pattern);

/* Begins at `from`. A whole name or a #N wins over a part of a name that comes sooner. */
void mt_search_begin(mt_search *search, const mt_outline *outline, mt_spot from);

/* Begins just after, or before, the selection. */
void mt_search_again(mt_search *search, const mt_outline *outline, bool backward);

/* Tries up to `places` more. True when the search is over, with or without a match. */
bool mt_search_continue(mt_search *search, const mt_outline *outline, uint32_t places);

#endif
