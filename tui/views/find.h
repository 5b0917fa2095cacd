/* Searching as the user types. */
#ifndef MT_VIEWS_FIND_H
#define MT_VIEWS_FIND_H

#include "tui/views/app.h"

void mt_find_ask(mt_app *app);
void mt_find_again(mt_app *app, bool backward);
void mt_find_work(mt_app *app); /* for a few milliseconds, while no key waits */
void mt_find_finish(mt_app *app);

#endif
