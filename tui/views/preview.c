/* A preview: the graph shows the plan's result, and the user steps through its sites, taking or leaving each.
 */
#include "tui/views/preview.h"
#include "core/graph/query.h"
#include "passes/sequence.h"
#include "tui/views/graph.h"
#include "tui/views/report.h"
#include "tui/views/run.h"
#include "tui/views/widgets.h"

#include <string.h>

static const double QUICK_MEASUREMENT =
    1.0; /* seconds: a preview repeats one this quick without being asked */

size_t mt_preview_entry_count(const mt_plan *plan)
{
    return plan->sites.count + plan->skipped.count;
}

const mt_site *mt_preview_entry(const mt_plan *plan, size_t index)
{
    return index < plan->sites.count ? &plan->sites.items[index]
                                     : &plan->skipped.items[index - plan->sites.count];
}

const mt_site *mt_preview_site(const mt_app *app)
{
    const mt_graph_state *state = mt_graph_state_of(app);
    const mt_plan *plan = app->session->preview;
    return plan && state->site < mt_preview_entry_count(plan) ? mt_preview_entry(plan, state->site) : NULL;
}

bool mt_preview_is_on_refusal(const mt_app *app)
{
    return mt_graph_state_of(app)->site >= app->session->preview->sites.count;
}

const char *mt_preview_refusal_word(const mt_app *app)
{
    return mt_graph_state_of(app)->was_searched ? "kept" : "skipped";
}

/* A site whose node was only there between two stages of the pass is found by its value. */
mt_spot mt_preview_spot(const mt_app *app, const mt_site *site)
{
    const mt_outline *outline = &app->display.outline;
    const mt_value *value = mt_graph_value(outline->index->graph, site->value);
    if (!site->node && value && value->output_count)
        return (mt_spot){MT_ROW_OUTPUT, value->id, value->scope};
    const mt_node *node = mt_graph_node(outline->index->graph, site->node);
    const mt_value *result = node ? mt_node_output(outline->index->graph, node, 0) : NULL;
    mt_spot spot = result && result->tensor ? mt_spot_of_value(outline, result->id)
                                            : mt_spot_of_node(outline, site->node);
    return spot.kind ? spot : mt_spot_of_value(outline, site->value);
}

static void go_to_site(mt_app *app, size_t index)
{
    mt_graph_state_of(app)->site = index;
    app->detail_scroll = 0;
    if (mt_preview_site(app))
        mt_outline_go(&app->display.outline, mt_preview_spot(app, mt_preview_site(app)), true);
}

static bool is_selected(const mt_app *app, const mt_site *site)
{
    const mt_outline *outline = &app->display.outline;
    mt_row row = mt_outline_selected(outline);
    if (!row.count)
        return row.kind != MT_ROW_BODY && !site->node && site->value == row.id;
    mt_node_id node = site->node                                       ? site->node
                      : mt_preview_spot(app, site).kind == MT_ROW_NODE ? mt_preview_spot(app, site).id
                                                                       : MT_NONE;
    return mt_outline_row_of(outline, node) == outline->cursor;
}

void mt_preview_follow(mt_app *app)
{
    const mt_plan *plan = app->session->preview;
    if (mt_preview_site(app) && is_selected(app, mt_preview_site(app)))
        return;
    for (size_t i = 0; i < mt_preview_entry_count(plan); i++)
        if (is_selected(app, mt_preview_entry(plan, i))) {
            mt_graph_state_of(app)->site = i;
            return;
        }
}

static mt_status measure_both(void *session, mt_error *err)
{
    return mt_session_measure_preview(session, err);
}

static void measure_if_quick(mt_app *app)
{
    mt_session *session = app->session;
    if (!session->preview_measurement && session->baseline.graph == mt_session_graph(session) &&
        session->baseline.seconds < QUICK_MEASUREMENT)
        mt_app_work(app, measure_both, session);
}

bool mt_preview_is_in_the_way(mt_app *app)
{
    if (app->display.result)
        mt_app_say(app, MT_PLAIN, "First apply the preview with Enter, or cancel it with Esc.");
    return app->display.result != NULL;
}

void mt_preview_begin(mt_app *app, bool was_searched)
{
    const mt_plan *plan = app->session->preview;
    mt_graph_state *state = mt_graph_state_of(app);
    state->site = 0;
    state->was_searched = was_searched;
    state->preview_from = app->display.outline.spot;
    mt_app_show(app, MT_VIEW_GRAPH);
    mt_preview_follow(app);
    if (was_searched && plan->skipped.count)
        go_to_site(app, plan->sites.count);
    else
        go_to_site(app, state->site < plan->sites.count ? state->site : 0);
    measure_if_quick(app);
}

void mt_preview_show_origin(mt_app *app)
{
    const mt_graph_state *state = mt_graph_state_of(app);
    mt_outline_go(&app->display.outline, state->preview_from, true);
    mt_preview_follow(app);
    go_to_site(app, state->site);
}

typedef struct {
    mt_app *app;
    const bool *left;
} revision;

static mt_status revise(void *context, mt_error *err)
{
    revision *wanted = context;
    mt_plan *plan;
    MT_TRY(mt_plan_revise(wanted->app->session->preview, wanted->left, &plan, err));
    mt_session_set_preview(wanted->app->session, plan);
    return MT_OK;
}

static void decide(mt_app *app, bool leave, bool all)
{
    const mt_plan *plan = app->session->preview;
    size_t count = plan->sites.count, current = mt_graph_state_of(app)->site;
    if (!all && current >= count) {
        mt_app_say(app, MT_PLAIN, "The pass skips this one, so there is nothing to take or leave.");
        return;
    }
    bool *left = MT_NEW_ARRAY(&app->work, bool, count + 1), changed = false;
    for (size_t i = 0; i < count; i++) {
        left[i] = all || i == current ? leave : plan->sites.items[i].left;
        changed |= left[i] != plan->sites.items[i].left;
    }
    if (changed && !mt_app_work(app, revise, &(revision){app, left}))
        return;
    mt_app_sync(app);
    count = app->session->preview->sites.count;
    go_to_site(app, !all && current + 1 < count ? current + 1 : current < count ? current : 0);
    measure_if_quick(app);
}

/* A search may have taken minutes, so its result goes into the history as a step that was undone. */
static void put_by(mt_app *app)
{
    mt_session *session = app->session;
    size_t present = session->history.current;
    mt_history_push(&session->history, session->preview->result,
                    mt_plan_command(&app->work, session->preview),
                    mt_plan_effect(&app->work, session->preview));
    mt_history_jump(&session->history, present);
    mt_app_say(app, MT_PLAIN, "Cancelled the preview; %s still applies it.",
               mt_app_key(app, MT_DO_REDO).chars);
}

static void end_preview(mt_app *app, bool apply)
{
    mt_session *session = app->session;
    if (apply && session->preview_measurement)
        mt_tasks_stop(); /* it replaces the measurement that a check may be reading */
    if (apply && mt_session_apply(session, session->preview))
        mt_app_say_step(app, "Applied", session->history.current);
    else if (mt_graph_state_of(app)->was_searched && session->preview &&
             session->preview->result != session->preview->base)
        put_by(app);
    else
        mt_app_say(app, MT_PLAIN, apply ? "Every site was left; nothing changed." : "Cancelled the preview.");
    mt_session_set_preview(session, NULL);
    mt_outline_return(&app->display.outline, mt_graph_state_of(app)->preview_from);
    mt_app_sync(app);
}

static void list_sites(mt_app *app)
{
    const mt_plan *plan = app->session->preview;
    mt_text text = {.arena = &app->work};
    for (size_t i = 0; i < plan->notes.count; i++)
        mt_text_printf(&text, "note     %s\n", mt_printable(&app->work, plan->notes.items[i]));
    for (size_t i = 0; i < mt_preview_entry_count(plan); i++) {
        bool refused = i >= plan->sites.count;
        const mt_site *site = mt_preview_entry(plan, i);
        mt_text_printf(&text, "%-8s %s: %s\n",
                       refused      ? mt_preview_refusal_word(app)
                       : site->left ? "left"
                                    : "taken",
                       mt_printable(&app->work, mt_place_name(site->graph, site->node, site->value)),
                       mt_printable(&app->work, site->reason));
    }
    mt_report_show(app, mt_arena_printf(&app->work, "Sites of %s", plan->pass->name), mt_text_string(&text));
}

bool mt_preview_act(mt_app *app, mt_action action)
{
    size_t count = mt_preview_entry_count(app->session->preview);
    switch (action) {
    case MT_DO_TAKE:
    case MT_DO_LEAVE:
    case MT_DO_TAKE_ALL:
    case MT_DO_LEAVE_ALL:
        decide(app, action == MT_DO_LEAVE || action == MT_DO_LEAVE_ALL,
               action == MT_DO_TAKE_ALL || action == MT_DO_LEAVE_ALL);
        return true;
    case MT_DO_NEXT_SITE:
    case MT_DO_PREVIOUS_SITE:
        if (count)
            go_to_site(app,
                       (mt_graph_state_of(app)->site + (action == MT_DO_NEXT_SITE ? 1 : count - 1)) % count);
        return true;
    case MT_DO_APPLY:
    case MT_DO_CANCEL:
        end_preview(app, action == MT_DO_APPLY);
        return true;
    case MT_DO_LIST_SITES:
        list_sites(app);
        return true;
    case MT_DO_MEASURE:
        mt_app_work(app, measure_both, app->session);
        return true;
    default:
        return false;
    }
}
