/* The full text of the last command's answer. */
#ifndef MT_VIEWS_REPORT_H
#define MT_VIEWS_REPORT_H

#include "tui/views/app.h"

void mt_report_keep(mt_app *app, const char *title, const char *text); /* for when it is asked for */
void mt_report_show(mt_app *app, const char *title, const char *text);
size_t mt_report_lines(const mt_app *app);

#endif
