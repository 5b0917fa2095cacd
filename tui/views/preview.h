/* A plan's result in the graph, with its sites to take or leave. */
#ifndef MT_VIEWS_PREVIEW_H
#define MT_VIEWS_PREVIEW_H

#include "tui/views/app.h"

/* A preview lists the sites, and after them the refusals. */
size_t mt_preview_entry_count(const mt_plan *plan);
const mt_site *mt_preview_entry(const mt_plan *plan, size_t index);

bool mt_preview_is_in_the_way(mt_app *app);            /* if there is one, says to end it first */
void mt_preview_begin(mt_app *app, bool was_searched); /* of the session's new plan */
void mt_preview_show_origin(mt_app *app); /* goes to the site or refusal of the row where it began, if any */
void mt_preview_panel(mt_app *app, mt_box *box);
void mt_preview_follow(mt_app *app);               /* makes the selected row's site the current one */
const mt_site *mt_preview_site(const mt_app *app); /* the current site or refusal, or NULL */
mt_spot mt_preview_spot(const mt_app *app, const mt_site *site);
bool mt_preview_act(mt_app *app, mt_action action);
bool mt_preview_is_on_refusal(const mt_app *app);
const char *mt_preview_refusal_word(const mt_app *app); /* "skipped", or after a search "kept" */

#endif
