/* A list in columns, which sorts by any of them. A view describes it afresh whenever it needs it. An item is
 * an index into the view's own data, and a row is where that stands on the screen. */
#ifndef MT_VIEWS_SHEET_H
#define MT_VIEWS_SHEET_H

#include "tui/views/app.h"
#include "tui/views/model/sorting.h"

enum { MT_REST = 1000 }; /* the width of a last column of prose, which is cut at its end */

typedef struct {
    const char *head;                     /* NULL ends the columns; the keys pass over an empty one */
    int width;                            /* 0 for the one of names, which takes what is left */
    mt_short_text (*show)(double number); /* NULL for a column of text */
    bool rises;                           /* when it is first sorted by, as text does */
} mt_column;

typedef struct {
    double number;
    mt_style style;
    const char *text; /* optional in a column of numbers */
} mt_cell;

typedef struct {
    const mt_column *columns;
    size_t count;
    mt_cell (*cell)(mt_app *app, size_t item, size_t column);
    mt_sorting *sorting; /* in the view's state, which forgets it on release */
    uint64_t edition;    /* changes with any cell */
} mt_sheet;

/* A long list keeps its usual order until all its cells are read. This reads some, and asks for another
 * drawing; false if none were left. mt_sheet_draw calls it. */
bool mt_sheet_read_on(mt_app *app, mt_sheet sheet);

size_t mt_sheet_item(mt_app *app, mt_sheet sheet, size_t row);
size_t mt_sheet_selected(mt_app *app, mt_sheet sheet); /* its item; `count` or more if there is none */
const char *mt_sheet_name(mt_app *app, mt_sheet sheet, size_t row); /* from its column of names */

/* The heads, and under them the current view's list. */
void mt_sheet_draw(mt_app *app, mt_box box, mt_sheet sheet);

/* For a list that draws its own rows, and so has no heads: the title, with the column that it is sorted by.
 */
void mt_sheet_title(mt_box *box, mt_sheet sheet, const char *title);

/* False for an action that is not about sorting. */
bool mt_sheet_act(mt_app *app, mt_sheet sheet, mt_action action);

/* The `release` and `forget` of a view whose state is one mt_sorting. */
void mt_sheet_forget(void *sorting);

/* For a column's `show`. Each gives "-" for NaN. */
mt_short_text mt_whole_cell(double number);
mt_short_text mt_bytes_cell(double bytes);
mt_short_text mt_share_cell(double share); /* and for 0 */

#endif
