/* One opened model and all that commands remember about it. */
#ifndef MT_COMMANDS_SESSION_H
#define MT_COMMANDS_SESSION_H

#include "core/graph/history.h"
#include "passes/measure/measure.h"
#include "passes/pass.h"

/* All zero is a session without a model. */
typedef struct {
    mt_arena arena;
    const char *path; /* as the user gave it */
    mt_history history;
    bool on_screen;   /* a person is watching: commands that search end in a preview, not in a change */
    mt_dtype target;  /* what `check` and `weights` assume without --target; MT_UNKNOWN for none */
    mt_plan *preview; /* from the last `preview` or `tune`, until the snapshot changes; or NULL */
    mt_measurement *measurement;        /* from the last `measure`, of whichever snapshot it names; or NULL */
    mt_measure_options measure_options; /* of the last `measure` or `tune`; the text is in `arena` */
} mt_session;

/* On failure the session is as it was. */
mt_status mt_session_open(mt_session *session, const char *path, mt_error *err);
void mt_session_close(mt_session *session);

const mt_graph *mt_session_graph(const mt_session *session);    /* the current snapshot */
const mt_graph *mt_session_original(const mt_session *session); /* as it was opened */

/* What measurements compare with: the model as opened or, if that cannot run, the first step on the way to
 * the current snapshot that can. */
size_t mt_session_reference_step(const mt_session *session);
const mt_graph *mt_session_reference(const mt_session *session);

/* The measurement, if it is of the current snapshot. */
const mt_measurement *mt_session_measurement(const mt_session *session);

/* Takes the plan, which may be NULL, and frees the one before. */
void mt_session_set_preview(mt_session *session, mt_plan *plan);

/* Makes the result of a plan on the current snapshot the next step, unless it changes nothing. Drops the
 * preview, which may be that plan. */
void mt_session_apply(mt_session *session, const mt_plan *plan);

/* "12 sites, +4 nodes, -2.3 MB of weights". Costs the size of the change. */
const char *mt_plan_effect(mt_arena *arena, const mt_plan *plan);

/* Whether the current snapshot is one that no file holds. */
bool mt_session_unexported(const mt_session *session);

#endif
