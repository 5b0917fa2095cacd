/* Stepping into one sample, or one step, of the measurement. The session keeps the whole, so findings, the
 * header's verdict and reports never rest on a part. */
#ifndef MT_VIEWS_PART_H
#define MT_VIEWS_PART_H

#include "tui/views/app.h"

#define MT_EVERY_STEP SIZE_MAX

typedef struct {
    size_t sample; /* in the whole's `by_sample` */
    size_t step;   /* or MT_EVERY_STEP */
} mt_run_place;

typedef struct {
    mt_measurement *measurement; /* or NULL */
    mt_run_place place;
    const char *name;  /* in the measurement's arena */
    size_t made_after; /* so many of the session's measurements */
} mt_entered;

/* It is in the state of the Measured view. */
mt_entered *mt_entered_of(const mt_app *app);

const mt_measurement *mt_whole_measurement(const mt_app *app); /* of what the graph shows, or NULL */
const mt_entered *mt_part_entered(const mt_app *app);          /* or NULL */

bool mt_part_enter(mt_app *app, mt_run_place place); /* measures it; false if that failed */
bool mt_part_leave(mt_app *app);                     /* false if none was entered */

/* The worst run of the part that is entered, or else of the whole. */
mt_run_place mt_part_worst_run(const mt_app *app);

/* "b.npz, step 3" */
const char *mt_part_text(mt_arena *arena, const mt_measurement *whole, mt_run_place place);

/* Runs that much of the whole again, keeping the value `watch` unless it is MT_NONE. The caller frees *out.
 */
mt_status mt_part_measure(mt_app *app, mt_run_place place, mt_value_id watch, mt_measurement **out,
                          mt_error *err);

#endif
