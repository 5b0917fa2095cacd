/* The loop: draw, wait for a key or for news from the background, act. */
#include "tui/views/screen.h"

#include "passes/check.h"
#include "tui/commands/journal.h"
#include "tui/views/actions.h"
#include "tui/views/commands.h"
#include "tui/views/find.h"
#include "tui/views/frame.h"
#include "tui/views/prompt.h"
#include "tui/views/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double BLINK = 0.008, FIRST_BLINK = 0.02; /* seconds worth waiting to spare a second drawing */

const mt_view *const mt_views[MT_VIEW_COUNT] = {
    [MT_VIEW_GRAPH] = &mt_graph_view,
    [MT_VIEW_FINDINGS] = &mt_findings_view,
    [MT_VIEW_WEIGHTS] = &mt_weights_view,
    [MT_VIEW_PASSES] = &mt_passes_view,
    [MT_VIEW_HISTORY] = &mt_history_view,
    [MT_VIEW_MEASURED] = &mt_measured_view,
    [MT_VIEW_OVERVIEW] = &mt_overview_view,
    [MT_VIEW_DETAIL] = &mt_detail_view,
    [MT_VIEW_HELP] = &mt_help_view,
    [MT_VIEW_REPORT] = &mt_report_view,
    [MT_VIEW_DIFFERENCES] = &mt_differences_view,
    [MT_VIEW_MENU] = &mt_menu_view,
    [MT_VIEW_TENSOR] = &mt_numbers_view,
    [MT_VIEW_PICKER] = &mt_picker_view,
    [MT_VIEW_LAYERS] = &mt_layers_view,
};

bool mt_app_has_model(const mt_app *app)
{
    return app->session->history.steps.count > 0;
}

mt_short_text mt_app_key(const mt_app *app, mt_action action)
{
    mt_key key = mt_keymap_key(&app->keymap, action);
    return key ? mt_key_name(key) : (mt_short_text){"(no key)"};
}

void mt_app_say(mt_app *app, mt_style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(app->message, sizeof app->message, format, args);
    va_end(args);
    app->message_style = style;
}

void mt_app_show(mt_app *app, mt_view_id view)
{
    if (view < MT_TAB_COUNT || view == MT_VIEW_PICKER)
        app->under = view;
    else
        app->lists[view] = (mt_list){0};
    app->view = view;
    app->detail_scroll = 0;
    if (mt_views[view]->enter)
        mt_views[view]->enter(app);
}

bool mt_app_try(mt_app *app, mt_status (*body)(void *context, mt_error *err), void *context)
{
    mt_error err;
    mt_status status = mt_guard(body, context, &err);
    if (status == MT_ERR_CANCELLED)
        mt_app_say(app, MT_PLAIN, "Cancelled; nothing was changed.");
    else if (status != MT_OK)
        mt_app_say(app, MT_BAD, "%s", err.message);
    return status == MT_OK;
}

/* ---- Keeping the display in step with the session */

static void show_findings(mt_display *display)
{
    mt_finding_groups_set(&display->grouped, display->analysis.findings);
    if (display->graph)
        mt_outline_set_findings(&display->outline, display->result ? NULL : display->analysis.findings);
}

void mt_app_sync(mt_app *app)
{
    if (!mt_app_has_model(app))
        return;
    mt_display *display = &app->display;
    const mt_session *session = app->session;
    const mt_graph *graph = mt_session_graph(session),
                   *result = session->preview ? session->preview->result : NULL;
    bool moved = graph != display->graph || result != display->result;
    if (moved) {
        mt_priority_scan_clear(&display->priority_scan, false);
        for (mt_view_id view = 0; view < MT_VIEW_COUNT; view++)
            if (mt_views[view]->forget)
                mt_views[view]->forget(app->states[view]);
        mt_search_forget(&app->search);
        if (graph != display->graph)
            mt_outline_clear_marks(&display->outline);
        display->graph = NULL; /* until the outline shows it */
        mt_outline_show(&display->outline, result ? result : graph, result ? graph : NULL);
        display->graph = graph;
        display->result = result;
    }
    mt_analysis_set(&display->forecast, (mt_subject){result, session->target, .backend = session->backend});
    if (mt_analysis_set(&display->analysis,
                        (mt_subject){graph, session->target, mt_session_measurement(session),
                                     session->measurements, session->backend})) {
        mt_finding_groups_set(&display->grouped, NULL);
        if (!moved)
            show_findings(display);
    } else if (moved && !result) {
        show_findings(display);
    }
}

void mt_app_clear_display(mt_app *app)
{
    mt_display *display = &app->display;
    mt_priority_scan_clear(&display->priority_scan, true);
    mt_analysis_free(&display->analysis);
    mt_analysis_free(&display->forecast);
    mt_search_forget(&app->search);
    mt_outline_free(&display->outline);
    mt_arena_free(&display->grouped.arena);
    mt_arena_free(&display->filter_arena);
    for (mt_view_id view = 0; view < MT_VIEW_COUNT && app->states[view]; view++) {
        if (mt_views[view]->release)
            mt_views[view]->release(app->states[view]);
        memset(app->states[view], 0, mt_views[view]->state_size);
    }
    memset(display, 0, sizeof *display);
    display->analysis.task.wake = display->forecast.task.wake = display->priority_scan.task.wake =
        mt_terminal_wake;
    memset(app->lists, 0, sizeof app->lists);
}

static void advance_analysis(mt_app *app)
{
    mt_analysis *analysis = &app->display.analysis;
    analysis->wants_weights = app->view == MT_VIEW_WEIGHTS;
    analysis->wants_passes = app->view == MT_VIEW_PASSES;
    const mt_graph *graph = analysis->subject.graph;
    bool is_worth_it =
        analysis->subject.measurement || (graph && mt_graph_node_count(graph) <= MT_MOST_NODES_REREAD);
    bool shows_fits = (app->view == MT_VIEW_GRAPH && is_worth_it) || app->view == MT_VIEW_OVERVIEW;
    analysis->wants_bounds = shows_fits && !app->display.result;
    app->display.forecast.wants_bounds = shows_fits;
    if (mt_analysis_step(analysis))
        show_findings(&app->display);
    mt_analysis_step(&app->display.forecast);
}

void mt_app_await_analysis(mt_app *app, double seconds)
{
    double deadline = mt_seconds() + seconds;
    const mt_analysis *analysis = &app->display.analysis;
    for (advance_analysis(app);
         analysis->task.running && (analysis->work.kind != MT_WORK_BOUNDS || analysis->work.stale) &&
         mt_seconds() < deadline;
         advance_analysis(app))
        mt_terminal_await_wake(1);
}

/* ---- The loop */

static mt_status draw(void *context, mt_error *err)
{
    (void)err;
    mt_app *app = context;
    mt_app_sync(app);
    if (app->display.graph && !app->display.analysis.findings)
        mt_app_await_analysis(app, BLINK);
    advance_analysis(app);
    mt_frame_draw(app);
    return MT_OK;
}

/* After the drawing, so that a slow disk does not hold up undo. */
static mt_status keep_journal(void *context, mt_error *err)
{
    mt_app *app = context;
    return mt_journal_update(&app->journal, app->session, err);
}

static mt_status search_a_while(void *context, mt_error *err)
{
    (void)err;
    mt_find_work(context);
    return MT_OK;
}

mt_key mt_app_next_key(mt_app *app)
{
    for (;;) {
        bool drawn = mt_app_try(app, draw, app);
        mt_arena_free(&app->frame);
        if (!drawn)
            mt_frame_draw_failure(app);
        bool news = mt_priority_scan_step(&app->display.priority_scan) || !mt_app_try(app, keep_journal, app);
        mt_prompt_save(&app->prompt);
        if (app->typed_count) {
            mt_key key = app->typed_ahead[0];
            memmove(app->typed_ahead, app->typed_ahead + 1, --app->typed_count * sizeof key);
            return key;
        }
        bool searching = app->search.remaining || app->search_prepares;
        news |= app->display.analysis.task.running && app->display.analysis.task.finished;
        news |= app->display.forecast.task.running && app->display.forecast.task.finished;
        mt_key key = mt_terminal_read(drawn && (news || searching) ? 0 : -1);
        if (key)
            return key;
        if (searching)
            mt_app_try(app, search_a_while, app);
    }
}

typedef struct {
    mt_app *app;
    mt_key key;
} key_press;

static mt_status press(void *context, mt_error *err)
{
    (void)err;
    key_press *pressed = context;
    if (pressed->key == MT_CTRL('C') && mt_app_has_model(pressed->app) && !pressed->app->display.graph) {
        pressed->app->done = true; /* memory is too short to show the model, or to ask; the journal stays */
        return MT_OK;
    }
    mt_app_sync(pressed->app);
    mt_app_press(pressed->app, pressed->key);
    return MT_OK;
}

static mt_status start(void *context, mt_error *err)
{
    (void)err;
    mt_app *app = context;
    for (mt_view_id view = 0; view < MT_VIEW_COUNT; view++)
        app->states[view] = mt_arena_alloc(&app->arena, 1, mt_views[view]->state_size + 1);
    mt_app_clear_display(app);
    app->keymap = mt_keymap_default(&app->arena);
    mt_settings_load(app);
    if (!mt_app_has_model(app)) {
        mt_app_show(app, MT_VIEW_PICKER);
        return MT_OK;
    }
    mt_app_opened(app);
    mt_frame_draw(app); /* before any weight is read */
    mt_app_await_analysis(app, FIRST_BLINK);
    return MT_OK;
}

static void finish(mt_app *app)
{
    mt_app_clear_display(app);
    mt_journal_close(&app->journal);
    mt_prompt_close(&app->prompt);
    mt_arena *arenas[] = {&app->frame, &app->work, &app->arena};
    for (size_t i = 0; i < MT_COUNT(arenas); i++)
        mt_arena_free(arenas[i]);
    mt_terminal_close();
}

mt_status mt_screen_run(mt_session *session, mt_error *err)
{
    MT_TRY(mt_terminal_open(err));
    mt_canvas_open();
    session->on_screen = true;
    mt_app app = {.session = session};
    mt_status status = mt_guard(start, &app, err);
    while (status == MT_OK && !app.done) {
        key_press pressed = {&app, mt_app_next_key(&app)};
        if (pressed.key == MT_KEY_HANGUP)
            break;
        mt_app_try(&app, press, &pressed);
        mt_arena_free(&app.work);
    }
    finish(&app);
    return status;
}
