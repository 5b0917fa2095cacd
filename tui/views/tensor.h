/* The tensor view. */
#ifndef MT_VIEWS_TENSOR_H
#define MT_VIEWS_TENSOR_H

#include "tui/views/model/numbers.h"
#include "tui/views/part.h"
#include "tui/views/sheet.h"

/* Of the graph on show. A computed value takes a run: `run`, or without it the worst. */
void mt_tensor_open_value(mt_app *app, mt_value_id value, const mt_run_place *run);
void mt_tensor_open_selected(mt_app *app);

/* For the screen's commands. Those with `err` fail unless a tensor is open. */
mt_status mt_tensor_open_named(mt_app *app, const char *name, mt_error *err);
mt_status mt_tensor_go(mt_app *app, const char *index, mt_error *err);
mt_status mt_tensor_save(mt_app *app, const mt_call *call, mt_error *err);

/* ---- Private to the view's files */

typedef enum { MT_FORM_NUMBERS, MT_FORM_MAP, MT_FORM_WORST, MT_FORM_CHANNELS, MT_FORM_COUNT } mt_tensor_form;

/* The tensor that is open. All of it lives in `arena`. */
typedef struct {
    mt_arena arena;
    mt_value_id value;
    const char *name;
    const char *run; /* or NULL for a weight */
    mt_numbers numbers;
    mt_survey survey;

    mt_id_list others; /* its node's values, itself among them */
    size_t place;
} mt_open_tensor;

typedef struct {
    mt_open_tensor *open; /* or NULL */
    mt_tensor_form form;
    mt_side side;
    mt_plane plane;
    uint32_t channel_axis;
    uint64_t corner[2]; /* the first row and column on the screen */
    mt_heat heat;
    mt_sorting sortings[2]; /* of the worst, and of the channels */
} mt_tensor_state;

static inline mt_tensor_state *mt_tensor_state_of(const mt_app *app)
{
    return app->states[MT_VIEW_TENSOR];
}

/* tensor_slice.c. The map reads on until `deadline`. */
void mt_tensor_draw_numbers(mt_app *app, mt_box box);
void mt_tensor_draw_map(mt_app *app, mt_box box, double deadline);
void mt_tensor_move_on_map(mt_tensor_state *state, int way, int64_t cells);

/* tensor_lists.c, for the two forms that are lists */
mt_sheet mt_tensor_sheet(const mt_app *app);
uint64_t mt_tensor_listed_element(const mt_tensor_state *state, size_t item);

/* element.c */
void mt_tensor_draw_element(mt_app *app, mt_box box);
mt_short_text mt_digits_text(double number, int digits);

#endif
