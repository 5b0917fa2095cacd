/* The header, the tabs and the footer. */
#ifndef MT_VIEWS_FRAME_H
#define MT_VIEWS_FRAME_H

#include "tui/views/app.h"

void mt_frame_draw(mt_app *app);
void mt_frame_draw_progress(const char *activity, uint64_t done, uint64_t total);
void mt_frame_draw_failure(const mt_app *app); /* only the message, which needs no memory */

#endif
