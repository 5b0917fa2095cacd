/* The last `diff`, as a list to step through. */
#ifndef MT_VIEWS_DIFFERENCES_H
#define MT_VIEWS_DIFFERENCES_H

#include "tui/views/app.h"

/* Shows the reply's comparison, and takes the reply's arena with it. */
void mt_differences_show(mt_app *app, mt_reply *reply);

/* Whether they are what the last command answered; and the end of that, though they can still be stepped
 * through. */
bool mt_differences_are_latest(const mt_app *app);
void mt_differences_put_by(mt_app *app);

/* Goes to the place in the graph of the next difference, or of the one before. */
void mt_differences_step(mt_app *app, bool backward);

#endif
