#include "tui/commands/session.h"

#include "core/base/text.h"
#include "core/graph/census.h"
#include "core/onnx/onnx.h"
#include "passes/measure/runnable.h"

#include <inttypes.h>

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
    opening attempt = {.fresh = {.on_screen = session->on_screen, .target = session->target}, .path = path};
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

const mt_graph *mt_session_reference(const mt_session *session)
{
    return session->history.steps.items[mt_session_reference_step(session)].graph;
}

const mt_measurement *mt_session_measurement(const mt_session *session)
{
    const mt_measurement *last = session->measurement;
    return last && last->graph == mt_session_graph(session) ? last : NULL;
}

void mt_session_set_preview(mt_session *session, mt_plan *plan)
{
    if (session->preview != plan)
        mt_plan_free(session->preview);
    session->preview = plan;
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

void mt_session_apply(mt_session *session, const mt_plan *plan)
{
    if (plan->result != plan->base) {
        mt_scratch scratch;
        mt_arena *arena = mt_scratch_open(&scratch);
        mt_history_push(&session->history, plan->result, mt_plan_command(arena, plan),
                        mt_plan_effect(arena, plan));
        mt_scratch_close(&scratch);
    }
    mt_session_set_preview(session, NULL);
}

bool mt_session_unexported(const mt_session *session)
{
    return session->history.steps.count && !session->history.steps.items[session->history.current].exported;
}
