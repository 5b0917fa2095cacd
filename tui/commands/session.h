/* One opened model and all that commands remember about it. */
#ifndef MT_COMMANDS_SESSION_H
#define MT_COMMANDS_SESSION_H

#include "core/graph/history.h"
#include "passes/measure/measure.h"
#include "passes/pass.h"
#include "tui/commands/reply.h"

/* How a measurement was asked for, so that it can be repeated. The text is in the session's arena. */
typedef struct {
    mt_measure_options options;
    const char *input_args;  /* the options that chose the inputs, as words of a line; or NULL */
    const char *sample_args; /* the same without --for and --on */
    const char *against;     /* the reference's file; NULL for mt_session_reference_step */
} mt_measure_setup;

/* What the error of a preview is held against. */
typedef struct {
    const mt_graph *graph; /* the snapshot last measured with the session's setup, or NULL */
    double output_error, seconds;
    mt_dtype as;
} mt_baseline;

/* What the command that made a measurement answered. The text is in the measurement's arena. */
typedef struct {
    const char *text; /* NULL if no command made it */
    bool judged;      /* by a tolerance */
    bool negative;
} mt_answer;

/* All zero is a session without a model. */
typedef struct {
    mt_arena arena;
    const char *path; /* as the user gave it */
    mt_history history;
    bool on_screen;  /* a person is watching: commands that search end in a preview, not in a change */
    mt_dtype target; /* what `check` and `weights` assume without --target; MT_UNKNOWN for none */
    const mt_backend *backend; /* what the screen, and `check` on it, assume without --for; or NULL */
    mt_plan *preview;          /* from the last `preview` or `tune`, until the snapshot changes; or NULL */

    mt_measure_setup setup;      /* of the last `measure` or `tune` */
    mt_measurement *measurement; /* the last, of whichever snapshot it names; or NULL */
    /* Of the same snapshot and samples: a prediction if that one ran on a provider, and the reverse; or NULL.
     */
    mt_measurement *counterpart;
    mt_measurement *preview_measurement; /* of the preview's result, or NULL */
    mt_answer answer, preview_answer;    /* beside those two */
    size_t measurements; /* how many it has had: a later one may get an earlier one's address */
    mt_baseline baseline;

    const struct mt_call *call;            /* the innermost that is running, or NULL */
    mt_words used;                         /* the samples and references that commands were given */
    MT_LIST(struct mt_fitted_line) fitted; /* recipe_fits.h */
    mt_words exports;                      /* the paths of its exports */
    size_t step_on_disk;                   /* what `path` holds: 0, until an export replaces the model */
    size_t replacements;                   /* how often one has */
} mt_session;

/* On failure the session is as it was. */
mt_status mt_session_open(mt_session *session, const char *path, mt_error *err);
void mt_session_close(mt_session *session);

const mt_graph *mt_session_graph(const mt_session *session);    /* the current snapshot */
const mt_graph *mt_session_original(const mt_session *session); /* as it was opened */

/* What measurements compare with: the model as opened or, if that cannot run, the first step on the way to
 * the current snapshot that can. */
size_t mt_session_reference_step(const mt_session *session);

/* The measurement, if it is of the current snapshot. */
const mt_measurement *mt_session_measurement(const mt_session *session);

/* The model in the file `against`, which `arena` then owns; without a file, that of the reference step. */
mt_status mt_session_open_reference(mt_session *session, mt_arena *arena, const char *against,
                                    const mt_graph **out, mt_error *err);

/* Takes a measurement of the current snapshot, which took `seconds`, and frees those before. */
void mt_session_set_measurement(mt_session *session, mt_measurement *measurement, mt_measure_setup setup,
                                double seconds);

/* Keeps a copy beside the measurement that a command has just made: the preview's, if that has one. */
void mt_session_keep_answer(mt_session *session, mt_answer answer);

/* Measures the preview's result with the last setup, and first the current snapshot if it is no baseline. */
mt_status mt_session_measure_preview(mt_session *session, mt_error *err);

/* Takes the plan, which may be NULL, and frees the one before with its measurement. */
void mt_session_set_preview(mt_session *session, mt_plan *plan);

/* Takes the plan that a search found and the measurement of its result. With a person watching it becomes
 * the preview; otherwise it is applied. */
mt_outcome mt_session_propose(mt_session *session, mt_plan *plan, mt_measurement *measurement,
                              mt_measure_setup setup);

/* Makes the result of a plan on the current snapshot the next step; false if it changes nothing. Drops the
 * preview. If that is the plan, its measurement becomes the session's. */
bool mt_session_apply(mt_session *session, const mt_plan *plan);

/* "12 sites, +4 nodes, -2.3 MB of weights". Costs the size of the change. */
const char *mt_plan_effect(mt_arena *arena, const mt_plan *plan);

/* Adds a copy of `path` to one of the session's lists, unless it is there. */
void mt_session_note(mt_session *session, mt_words *list, const char *path);

/* The current snapshot is now in the file at `path`. */
void mt_session_exported(mt_session *session, const char *path);

/* Whether the current snapshot is one that no file holds. */
bool mt_session_unexported(const mt_session *session);

#endif
