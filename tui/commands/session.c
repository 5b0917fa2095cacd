#include "tui/commands/session.h"

#include "core/base/progress.h"
#include "core/base/text.h"
#include "core/graph/census.h"
#include "core/onnx/onnx.h"
#include "core/runtime/arrays.h"
#include "passes/measure/blame/diagnosis.h"
#include "passes/measure/runnable.h"
#include "tui/commands/recipe_fits.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    mt_session fresh;
    const char *path;
} opening;

static mt_status open_model(void *context, mt_error *err)
{
    mt_session *session = &((opening *)context)->fresh;
    session->path = mt_arena_strdup(&session->arena, ((opening *)context)->path);
    const mt_graph *graph = NULL;
    MT_TRY(mt_onnx_open(session->path, &graph, err));
    mt_history_push(&session->history, mt_graph_owned_by(&session->arena, graph), "", "as opened");
    session->history.steps.items[0].exported = true;
    return MT_OK;
}

mt_status mt_session_open(mt_session *session, const char *path, mt_error *err)
{
    opening attempt = {
        .fresh = {.on_screen = session->on_screen, .target = session->target, .backend = session->backend},
        .path = path};
    mt_status status = mt_guard(open_model, &attempt, err);
    mt_session_close(status == MT_OK ? session : &attempt.fresh);
    if (status == MT_OK)
        *session = attempt.fresh;
    return status;
}

void mt_session_close(mt_session *session)
{
    mt_plan_free(session->preview);
    mt_measurement_free(session->measurement);
    mt_measurement_free(session->counterpart);
    mt_measurement_free(session->preview_measurement);
    mt_history_free(&session->history);
    mt_arena_free(&session->arena);
    *session = (mt_session){0};
}

const mt_graph *mt_session_graph(const mt_session *session)
{
    return mt_history_graph(&session->history);
}

const mt_graph *mt_session_original(const mt_session *session)
{
    return session->history.steps.count ? session->history.steps.items[0].graph : NULL;
}

size_t mt_session_reference_step(const mt_session *session)
{
    const mt_history *history = &session->history;
    if (!history->current)
        return 0;
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_id_list path = mt_history_path(arena, history, history->current);
    size_t step = 0;
    mt_runnable flat;
    mt_error ignored;
    for (size_t i = 0; i < path.count &&
                       mt_make_runnable(arena, history->steps.items[step].graph, &flat, &ignored) != MT_OK;
         i++)
        step = path.items[i];
    mt_scratch_close(&scratch);
    return step;
}

const mt_measurement *mt_session_measurement(const mt_session *session)
{
    const mt_measurement *last = session->measurement;
    return last && last->graph == mt_session_graph(session) ? last : NULL;
}

mt_status mt_session_open_reference(mt_session *session, mt_arena *arena, const char *against,
                                    const mt_graph **out, mt_error *err)
{
    if (!against || mt_path_holds_arrays(against)) { /* saved results need no model of their own */
        *out = session->history.steps.items[mt_session_reference_step(session)].graph;
        return MT_OK;
    }
    MT_TRY(mt_onnx_open(against, out, err));
    mt_graph_owned_by(arena, *out);
    return MT_OK;
}

static void replace(mt_measurement **slot, mt_measurement *measurement)
{
    mt_measurement_free(*slot);
    *slot = measurement;
}

static bool same_text(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

static void keep_counterpart(mt_session *session, const mt_measurement *next, mt_measure_setup setup)
{
    const mt_measurement *last = session->measurement;
    bool is_alike = last && last->graph == next->graph && last->as == next->as &&
                    session->baseline.graph == last->graph &&
                    same_text(setup.sample_args, session->setup.sample_args) &&
                    same_text(setup.against, session->setup.against);
    if (!is_alike) {
        replace(&session->counterpart, NULL);
    } else if (!last->provider != !next->provider) {
        replace(&session->counterpart, session->measurement);
        session->measurement = NULL;
    }
}

void mt_session_set_measurement(mt_session *session, mt_measurement *measurement, mt_measure_setup setup,
                                double seconds)
{
    keep_counterpart(session, measurement, setup);
    replace(&session->measurement, measurement);
    replace(&session->preview_measurement, NULL);
    session->answer = session->preview_answer = (mt_answer){0};
    session->measurements++;
    session->setup = setup;
    session->baseline =
        (mt_baseline){measurement->graph, measurement->output_error, seconds, measurement->as};
}

static mt_status measure_preview(mt_session *session, mt_arena *arena, mt_error *err)
{
    const mt_plan *plan = session->preview;
    mt_measure_setup setup = session->setup;
    setup.options.as = MT_UNKNOWN;
    const mt_graph *reference;
    mt_measurement *measurement;
    MT_TRY(mt_session_open_reference(session, arena, setup.against, &reference, err));
    if (session->baseline.graph != plan->base) {
        double start = mt_seconds();
        MT_TRY(mt_measure(plan->base, reference, &setup.options, &measurement, err));
        mt_session_set_measurement(session, measurement, setup, mt_seconds() - start);
    }
    /* A what-if ends where the preview brings that type in. */
    mt_dtype as = session->baseline.as;
    if (as && (int64_t)mt_census_update((mt_census){0}, plan->base, plan->result).by_dtype[as].values <= 0)
        setup.options.as = as;
    MT_TRY(mt_measure(plan->result, reference, &setup.options, &measurement, err));
    replace(&session->preview_measurement, measurement);
    return MT_OK;
}

mt_status mt_session_measure_preview(mt_session *session, mt_error *err)
{
    mt_scratch scratch;
    mt_status status = measure_preview(session, mt_scratch_open(&scratch), err);
    mt_scratch_close(&scratch);
    return status;
}

void mt_session_keep_answer(mt_session *session, mt_answer answer)
{
    mt_measurement *owner =
        session->preview_measurement ? session->preview_measurement : session->measurement;
    answer.text = mt_arena_strdup(&owner->arena, answer.text);
    *(session->preview_measurement ? &session->preview_answer : &session->answer) = answer;
}

void mt_session_set_preview(mt_session *session, mt_plan *plan)
{
    if (session->preview == plan)
        return;
    replace(&session->preview_measurement, NULL);
    session->preview_answer = (mt_answer){0};
    mt_plan_free(session->preview);
    session->preview = plan;
}

mt_outcome mt_session_propose(mt_session *session, mt_plan *plan, mt_measurement *measurement,
                              mt_measure_setup setup)
{
    if (!same_text(setup.input_args, session->setup.input_args) ||
        !same_text(setup.against, session->setup.against))
        session->baseline.graph = NULL;
    session->setup = setup;
    mt_session_set_preview(session, plan);
    session->preview_measurement = measurement;
    if (measurement && !measurement->diagnosis)
        mt_diagnose(measurement, setup.options.gated);
    if (session->on_screen && plan->sites.count)
        return MT_DID_PROPOSE;
    return mt_session_apply(session, plan) ? MT_DID_APPLY : MT_DID_ANSWER;
}

const char *mt_plan_effect(mt_arena *arena, const mt_plan *plan)
{
    mt_census change = mt_census_update((mt_census){0}, plan->base, plan->result);
    int64_t nodes = (int64_t)change.nodes, casts = (int64_t)change.casts,
            bytes = (int64_t)change.weight_bytes;
    size_t taken = mt_plan_taken(plan);
    mt_text text = {.arena = arena};
    mt_text_printf(&text, "%zu site%s", taken, mt_plural(taken));
    if (nodes)
        mt_text_printf(&text, ", %+" PRId64 " node%s", nodes, mt_plural((uint64_t)imaxabs(nodes)));
    if (casts)
        mt_text_printf(&text, ", %+" PRId64 " Cast%s", casts, mt_plural((uint64_t)imaxabs(casts)));
    if (bytes)
        mt_text_printf(&text, ", %c%s of weights", bytes < 0 ? '-' : '+',
                       mt_bytes_text(bytes < 0 ? -change.weight_bytes : change.weight_bytes).chars);
    return mt_text_string(&text);
}

bool mt_session_apply(mt_session *session, const mt_plan *plan)
{
    bool changes = plan->result != plan->base;
    if (changes) {
        mt_scratch scratch;
        mt_arena *arena = mt_scratch_open(&scratch);
        mt_history_push(&session->history, plan->result, mt_plan_command(arena, plan),
                        mt_plan_effect(arena, plan));
        mt_scratch_close(&scratch);
        mt_session_keep_fits(session, plan);
    }
    mt_measurement *measurement = plan == session->preview ? session->preview_measurement : NULL;
    if (measurement) {
        mt_answer answer = session->preview_answer;
        session->preview_measurement = NULL;
        mt_session_set_measurement(session, measurement, session->setup,
                                   session->baseline.graph ? session->baseline.seconds : INFINITY);
        session->answer = answer;
    }
    mt_session_set_preview(session, NULL);
    return changes;
}

void mt_session_note(mt_session *session, mt_words *list, const char *path)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], path) == 0)
            return;
    const char *copy = mt_arena_strdup(&session->arena, path);
    MT_PUSH(&session->arena, *list, copy);
}

void mt_session_exported(mt_session *session, const char *path)
{
    mt_history *history = &session->history;
    if (mt_files_include(&(mt_file){.path = session->path}, path)) {
        history->steps.items[session->step_on_disk].exported = false;
        session->step_on_disk = history->current;
        session->replacements++;
    }
    history->steps.items[history->current].exported = true;
    mt_session_note(session, &session->exports, path);
}

bool mt_session_unexported(const mt_session *session)
{
    return session->history.steps.count && !session->history.steps.items[session->history.current].exported;
}
