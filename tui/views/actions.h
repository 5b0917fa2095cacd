/* From keys to actions, and what those do in every view. */
#ifndef MT_VIEWS_ACTIONS_H
#define MT_VIEWS_ACTIONS_H

#include "tui/views/app.h"

void mt_app_press(mt_app *app, mt_key key);

bool mt_app_is_previewing(const mt_app *app); /* and the graph is on show */
void mt_app_act(mt_app *app, mt_action action);
void mt_app_select(mt_app *app, size_t row); /* of the current view */
void mt_app_quit(mt_app *app);               /* asks first, if it must */

/* Moves the cursor, or scrolls a page. With the window too, the cursor keeps its line. */
void mt_app_move(mt_app *app, long by, bool window_too);

/* Shows the spot in the graph, remembering the way back. False if there is no such place. */
bool mt_app_jump(mt_app *app, mt_spot spot);

#endif
