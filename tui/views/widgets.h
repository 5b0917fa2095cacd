/* Panes, lists and figures that several views draw alike. */
#ifndef MT_VIEWS_WIDGETS_H
#define MT_VIEWS_WIDGETS_H

#include "tui/views/app.h"

/* Splits *box for a list and a pane about its selection, side by side where there is room. */
mt_box mt_split(mt_box *box, int stacked_height);

/* A page in a pane with a title, and its end, which keeps the scroll in range and shows that there is more.
 */
mt_page mt_pane_begin(mt_box box, const char *title, int scroll);
void mt_pane_end(mt_app *app, const mt_page *page);

/* Scrolls the current view's list to its cursor, and gives the number of rows to draw from its `top`. */
int mt_list_fit(mt_app *app, mt_box box, size_t count);
mt_pen mt_list_pen(const mt_app *app, int line); /* past the cursor's column */

/* The same as mt_pane_begin and mt_pane_end, for a view that is one page. */
mt_page mt_view_page(mt_app *app, mt_box box, const char *title);
void mt_view_page_end(mt_app *app, const mt_page *page);

/* For a view with nothing to list: why, and the key that changes that. */
void mt_draw_empty(mt_app *app, mt_box box, const char *text, mt_action action, const char *hint);

void mt_put_hint(const mt_app *app, mt_pen *pen, mt_action action, const char *hint);
void mt_put_choices(mt_pen *pen, const char *const *titles, size_t count, size_t chosen); /* skips NULLs */
void mt_put_type(mt_arena *arena, mt_pen *pen, const mt_type *type);
void mt_put_bar(mt_pen *pen, int width, mt_style style, double share);
void mt_put_count_change(mt_page *page, const char *label, uint64_t before, uint64_t after, mt_style style);
void mt_put_census_change(mt_page *page, const mt_census *before, const mt_census *after);
mt_short_text mt_percent_text(double share);
mt_short_text mt_brief_text(double number); /* two or three digits */
mt_short_text mt_error_cell(double error);
mt_style mt_error_style(double error);
mt_style mt_change_style(mt_change change);
const char *mt_change_glyph(mt_change change);
const char *mt_without_apply(const char *line); /* its pass and arguments; any other line as it is */
mt_severity mt_worst_severity(const uint32_t counts[MT_NOTE + 1]);
const char *mt_place_name(const mt_graph *graph, mt_node_id node, mt_value_id value);

/* The measurement of what the graph shows, or of the part of it that is entered (part.h); or NULL. */
const mt_measurement *mt_app_measurement(const mt_app *app);
/* The value's type; but where that leaves a size open, the one with which it ran, if it is measured. */
const mt_type *mt_app_shape(const mt_app *app, const mt_value *value);
const mt_measured *mt_app_measured(const mt_app *app, const mt_value *value);

/* Of the snapshot that is shown; NULL, and MT_PROOF_NONE, until they are worked out. */
const mt_bound_table *mt_app_bounds(const mt_app *app);
mt_proof mt_app_proof(const mt_app *app, const mt_value *value);
mt_style mt_proof_style(mt_proof fit);

#endif
