/* The line editor in the footer. */
#ifndef MT_VIEWS_PROMPT_H
#define MT_VIEWS_PROMPT_H

#include "tui/views/app.h"

/* The line, in the `work` arena; NULL if it was cancelled. `changed` (it may be NULL) hears of each edit. */
const char *mt_prompt_ask(mt_app *app, char sign, const char *text,
                          void (*changed)(mt_app *app, const char *line));

/* Adds the last line to the history's file, which is slow enough to wait until its answer is drawn. Asking
 * again and closing do so too. */
void mt_prompt_save(mt_prompt *prompt);
void mt_prompt_close(mt_prompt *prompt);

#endif
