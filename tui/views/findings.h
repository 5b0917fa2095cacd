/* What the graph and the keys ask of the findings view. */
#ifndef MT_VIEWS_FINDINGS_H
#define MT_VIEWS_FINDINGS_H

#include "tui/views/app.h"

void mt_findings_panel(mt_app *app, mt_box *box); /* takes its lines off the bottom */
void mt_findings_go(mt_app *app);                 /* to the current one */
void mt_findings_fix(mt_app *app);

#endif
