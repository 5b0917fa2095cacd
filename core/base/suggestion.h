/* Finds what a misspelt word meant: `mt_suggestion s = {.typed = word};`, offer each candidate, and end the
 * message with mt_suggestion_text: "; did you mean 'x'?", or "" when none was close. */
#ifndef MT_BASE_SUGGESTION_H
#define MT_BASE_SUGGESTION_H

#include <stddef.h>

typedef struct {
    const char *typed, *best;
    size_t distance;
    char text[200];
} mt_suggestion;

void mt_suggestion_offer(mt_suggestion *suggestion, const char *candidate);
const char *mt_suggestion_text(mt_suggestion *suggestion);

#endif
