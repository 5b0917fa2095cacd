/* The offers that apply to the selected row and to the model, in a box over the view. */
#ifndef MT_VIEWS_MENU_H
#define MT_VIEWS_MENU_H

#include "tui/views/app.h"

void mt_menu_open(mt_app *app);

#endif
