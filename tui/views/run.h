/* Running commands and other long work from the screen. */
#ifndef MT_VIEWS_RUN_H
#define MT_VIEWS_RUN_H

#include "tui/views/app.h"

/* Runs a line of the command language and shows what comes of it. False if it failed. */
bool mt_app_run(mt_app *app, const char *line);

/* Asks for a line, starting from `text`, and runs it. */
void mt_app_ask_command(mt_app *app, const char *text);

/* Runs `body` on this thread alone, showing its progress and letting Esc cancel it. */
bool mt_app_work(mt_app *app, mt_status (*body)(void *context, mt_error *err), void *context);

/* The marked nodes as one NODES word, or NULL. */
const char *mt_app_marked(mt_app *app);

/* " --only" and the marked nodes, where there are some and the pass does not choose its own; else "". */
const char *mt_app_only(mt_app *app, const mt_pass *pass);

void mt_app_say_step(mt_app *app, const char *verb, size_t index);

#endif
