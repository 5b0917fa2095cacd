/* What the graph and the keys ask of the findings view. */
#ifndef MT_VIEWS_FINDINGS_H
#define MT_VIEWS_FINDINGS_H

#include "tui/views/app.h"

/* Takes its lines off the bottom. On a low screen that is one finding in one line, until the cursor is on it.
 */
void mt_findings_panel(mt_app *app, mt_box *box, bool is_low);

void mt_findings_go(mt_app *app); /* to the current one */
void mt_findings_fix(mt_app *app);

#endif
