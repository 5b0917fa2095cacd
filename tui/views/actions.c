/* What each action does wherever the view has no meaning of its own for it. */
#include "tui/views/actions.h"
#include "tui/commands/measuring.h"
#include "tui/views/differences.h"
#include "tui/views/find.h"
#include "tui/views/findings.h"
#include "tui/views/graph.h"
#include "tui/views/menu.h"
#include "tui/views/offers.h"
#include "tui/views/preview.h"
#include "tui/views/report.h"
#include "tui/views/run.h"
#include "tui/views/tensor.h"
#include "tui/views/terminal.h"
#include "tui/views/widgets.h"

enum { DETAIL_STEP = 4, FAR = 1 << 29 /* beyond any list or page */ };

static const double LAST_MOMENT = 0.3; /* seconds that `e` and `f` wait for a check that is under way */

static bool is_selected_node(const void *context, mt_node_id node)
{
    const mt_outline *outline = context;
    return mt_outline_row_of(outline, node) == outline->cursor;
}

static void follow_selection(mt_app *app)
{
    mt_display *display = &app->display;
    app->detail_scroll = 0;
    if (display->result)
        mt_preview_follow(app);
    else
        mt_finding_groups_follow(&display->grouped, is_selected_node, &display->outline);
}

void mt_app_select(mt_app *app, size_t row)
{
    app->lists[app->view].cursor = row;
    app->detail_scroll = 0;
    if (app->view != MT_VIEW_GRAPH)
        return;
    mt_outline_select(&app->display.outline, (uint32_t)row);
    follow_selection(app);
}

bool mt_app_jump(mt_app *app, mt_spot spot)
{
    mt_display *display = &app->display;
    mt_spot from = display->outline.spot;
    if (!mt_outline_go(&display->outline, spot, false))
        return false;
    if (from.kind != spot.kind || from.id != spot.id)
        mt_graph_leave_trail(app, from);
    mt_app_show(app, MT_VIEW_GRAPH);
    follow_selection(app);
    return true;
}

static size_t shifted(size_t at, long by, size_t last)
{
    size_t to = by < 0 ? at - ((size_t)-by < at ? (size_t)-by : at) : at + (size_t)by;
    return to < last ? to : last;
}

void mt_app_move(mt_app *app, long by, bool window_too)
{
    mt_list *list = &app->lists[app->view];
    const mt_view *view = mt_views[app->view];
    if (window_too || !view->count)
        list->top = shifted(list->top, by, FAR);
    size_t count = view->count ? view->count(app) : 0;
    if (count)
        mt_app_select(app, shifted(app->view == MT_VIEW_GRAPH ? app->display.outline.cursor : list->cursor,
                                   by, count - 1));
}

static bool move_by_action(mt_app *app, mt_action action)
{
    long page = mt_clamp(app->lists[app->view].box.height - 1, 1, FAR);
    switch (action) {
    case MT_DO_DOWN:
    case MT_DO_UP:
        mt_app_move(app, action == MT_DO_DOWN ? 1 : -1, false);
        return true;
    case MT_DO_PAGE_DOWN:
    case MT_DO_PAGE_UP:
        mt_app_move(app, action == MT_DO_PAGE_DOWN ? page : -page, true);
        return true;
    case MT_DO_BOTTOM:
    case MT_DO_TOP:
        mt_app_move(app, action == MT_DO_BOTTOM ? FAR : -FAR, false);
        return true;
    case MT_DO_DETAIL_DOWN:
    case MT_DO_DETAIL_UP:
        app->detail_scroll = (int)shifted((size_t)app->detail_scroll,
                                          action == MT_DO_DETAIL_DOWN ? DETAIL_STEP : -DETAIL_STEP, FAR);
        return true;
    default:
        return false;
    }
}

void mt_app_quit(mt_app *app)
{
    if (mt_app_has_model(app) && mt_session_unexported(app->session))
        app->question = MT_ASKING_QUIT;
    else
        app->done = true;
}

static bool close_view(mt_app *app)
{
    mt_view_id below = app->view != app->under ? app->under
                       : mt_app_has_model(app) ? MT_VIEW_GRAPH
                                               : app->view;
    if (below == app->view)
        return false;
    app->view = app->under = below;
    return true;
}

static void close_or_quit(mt_app *app)
{
    if (!close_view(app) && !(app->display.result && mt_preview_act(app, MT_DO_CANCEL)))
        mt_app_quit(app);
}

static bool stop_scans(mt_app *app)
{
    mt_display *display = &app->display;
    if (display->analysis.stopped || !display->analysis.findings || !display->analysis.task.running)
        return false;
    display->analysis.stopped = display->priority_scan.stopped = true;
    mt_app_say(app, MT_PLAIN, "Stopped the scan; %s resumes it.", mt_app_key(app, MT_DO_REDRAW).chars);
    return true;
}

/* One thing for each press, the most recent first. */
static void cancel(mt_app *app)
{
    mt_display *display = &app->display;
    if (close_view(app) || !display->graph || (display->result && mt_preview_act(app, MT_DO_CANCEL)))
        return;
    if (display->outline.mark_count)
        mt_outline_clear_marks(&display->outline);
    else if (display->filter_text)
        mt_app_run(app, "filter");
    else if (!mt_outline_leave(&display->outline) && !stop_scans(app))
        app->search.pattern[0] = '\0';
}

static void prompt(mt_app *app)
{
    mt_app_ask_command(app, "");
}

static void help(mt_app *app)
{
    if (app->view == MT_VIEW_HELP)
        close_view(app);
    else
        mt_app_show(app, MT_VIEW_HELP);
}

static void report(mt_app *app)
{
    if (mt_differences_are_latest(app))
        mt_app_show(app, MT_VIEW_DIFFERENCES);
    else if (mt_report_lines(app))
        mt_app_show(app, MT_VIEW_REPORT);
    else
        mt_app_say(app, MT_PLAIN, "No command has reported yet.");
}

static void next_match(mt_app *app)
{
    mt_find_again(app, false);
}

static void previous_match(mt_app *app)
{
    mt_find_again(app, true);
}

static void redraw(mt_app *app)
{
    app->display.analysis.stopped = app->display.priority_scan.stopped = false;
    app->display.analysis.failure.status = MT_OK;
    mt_terminal_repaint();
}

static void suspend(mt_app *app)
{
    (void)app;
    mt_terminal_suspend();
}

static bool have_findings(mt_app *app)
{
    mt_display *display = &app->display;
    if (mt_preview_is_in_the_way(app))
        return false;
    if (!display->grouped.visited && !display->analysis.complete)
        mt_app_await_analysis(app, display->grouped.count ? LAST_MOMENT / 30 : LAST_MOMENT);
    if (display->grouped.count)
        return true;
    if (!display->analysis.complete)
        mt_app_say(app, MT_PLAIN, "No findings so far; the check has not finished.");
    else if (!app->session->target)
        mt_app_say(app, MT_PLAIN, "No findings. %s sets a target type to check against.",
                   mt_app_key(app, MT_DO_TARGET).chars);
    else
        mt_app_say(app, MT_PLAIN, "No findings for %s.", mt_dtype_name(app->session->target));
    return false;
}

static void step_finding(mt_app *app, bool backward)
{
    if (!have_findings(app))
        return;
    mt_finding_groups_step(&app->display.grouped, backward);
    mt_findings_go(app);
}

static void next_finding(mt_app *app)
{
    step_finding(app, false);
}

static void previous_finding(mt_app *app)
{
    step_finding(app, true);
}

static void fix(mt_app *app)
{
    if (have_findings(app))
        mt_findings_fix(app);
}

static void run_fix(mt_app *app, const char *line)
{
    if (mt_app_run(app, line) && app->session->preview && app->display.grouped.visited)
        mt_preview_show_origin(app);
}

static void fix_rule(mt_app *app)
{
    if (have_findings(app))
        run_fix(app, mt_arena_printf(&app->work, "fix --only %s",
                                     mt_finding_groups_current(&app->display.grouped)->rule->id));
}

static void fix_all(mt_app *app)
{
    if (have_findings(app))
        run_fix(app, "fix");
}

static void next_difference(mt_app *app)
{
    mt_differences_step(app, false);
}

static void previous_difference(mt_app *app)
{
    mt_differences_step(app, true);
}

/* Not through mt_app_run: these must not wait for the background thread, and they keep the view. */
static void step_history(mt_app *app, bool forward)
{
    mt_history *history = &app->session->history;
    size_t from = history->current;
    if (!(forward ? mt_history_redo(history) : mt_history_undo(history))) {
        mt_app_say(app, MT_PLAIN, "Nothing to %s.", forward ? "redo" : "undo");
        return;
    }
    mt_session_set_preview(app->session, NULL);
    mt_app_say_step(app, forward ? "Redid" : "Undid", forward ? history->current : from);
    if (app->view == MT_VIEW_HISTORY)
        mt_app_show(app, MT_VIEW_HISTORY);
}

static void undo(mt_app *app)
{
    step_history(app, false);
}

static void redo(mt_app *app)
{
    step_history(app, true);
}

static void next_view(mt_app *app)
{
    mt_app_show(app, (mt_view_id)((app->under + 1) % MT_TAB_COUNT));
}

static void previous_view(mt_app *app)
{
    mt_app_show(app, (mt_view_id)((app->under + MT_TAB_COUNT - 1) % MT_TAB_COUNT));
}

static void next_target(mt_app *app)
{
    static const mt_dtype round[] = {MT_F16,      MT_BF16,     MT_E4M3FN, MT_E5M2,
                                     MT_E4M3FNUZ, MT_E5M2FNUZ, MT_UNKNOWN};
    size_t at = 0;
    while (at + 1 < MT_COUNT(round) && round[at] != app->session->target)
        at++;
    mt_dtype target = app->session->target = round[(at + 1) % MT_COUNT(round)];
    if (target)
        mt_app_say(app, MT_PLAIN, "Target %s: findings and weights show what would break in it.",
                   mt_dtype_name(target));
    else
        mt_app_say(app, MT_PLAIN, "No target: findings are about the model as it is.");
}

/* The CPU, which is first in the table and differs least from none, comes last. */
static const mt_backend *backend_after(const mt_backend *backend)
{
    size_t at = 0;
    while (backend && mt_backends[at] != backend)
        at++;
    return backend == mt_backends[0] ? NULL : mt_backends[at + 1] ? mt_backends[at + 1] : mt_backends[0];
}

static void next_backend(mt_app *app)
{
    const mt_backend *backend = app->session->backend = backend_after(app->session->backend);
    if (backend)
        mt_app_say(app, MT_PLAIN, "For %s: %s.", backend->name, backend->arithmetic);
    else
        mt_app_say(app, MT_PLAIN, "No back end: values are rounded between nodes, and sums stay f32.");
}

static void measure(mt_app *app)
{
    mt_offer_by_key(app, MT_DO_MEASURE);
}

static void tune(mt_app *app)
{
    mt_offer_by_key(app, MT_DO_TUNE);
}

static void first_bad(mt_app *app)
{
    const mt_measurement *measurement = mt_app_measurement(app);
    if (!measurement)
        mt_app_say(app, MT_PLAIN, "This snapshot is not measured yet; %s measures it.",
                   mt_app_key(app, MT_DO_MEASURE).chars);
    else if (measurement->first_bad)
        mt_app_jump(app, mt_spot_of_value(&app->display.outline, measurement->first_bad));
    else if (mt_outputs_were_compared(measurement))
        mt_app_say(app, MT_GOOD, "No value is off by more than 5%%.");
    else
        mt_app_say(app, MT_RISKY, MT_UNCOMPARED_TEXT);
}

static void cannot_sort(mt_app *app)
{
    mt_app_say(app, MT_PLAIN, "There are no columns to sort by here.");
}

static void export(mt_app *app)
{
    mt_app_ask_command(app, "export ");
}

static const struct {
    void (*run)(mt_app *app);
    bool needs_model;
} handlers[MT_ACTION_COUNT] = {
    [MT_DO_PROMPT] = {prompt},
    [MT_DO_SEARCH] = {mt_find_ask},
    [MT_DO_HELP] = {help},
    [MT_DO_REPORT] = {report},
    [MT_DO_CLOSE] = {close_or_quit},
    [MT_DO_QUIT] = {mt_app_quit},
    [MT_DO_CANCEL] = {cancel},
    [MT_DO_NEXT_MATCH] = {next_match},
    [MT_DO_PREVIOUS_MATCH] = {previous_match},
    [MT_DO_SORT_RIGHT] = {cannot_sort},
    [MT_DO_SORT_LEFT] = {cannot_sort},
    [MT_DO_REVERSE] = {cannot_sort},
    [MT_DO_NUMBERS] = {mt_tensor_open_selected, true},
    [MT_DO_REDRAW] = {redraw},
    [MT_DO_SUSPEND] = {suspend},
    [MT_DO_NEXT_FINDING] = {next_finding, true},
    [MT_DO_PREVIOUS_FINDING] = {previous_finding, true},
    [MT_DO_FIX] = {fix, true},
    [MT_DO_FIX_RULE] = {fix_rule, true},
    [MT_DO_FIX_ALL] = {fix_all, true},
    [MT_DO_MENU] = {mt_menu_open, true},
    [MT_DO_NEXT_DIFFERENCE] = {next_difference, true},
    [MT_DO_PREVIOUS_DIFFERENCE] = {previous_difference, true},
    [MT_DO_UNDO] = {undo, true},
    [MT_DO_REDO] = {redo, true},
    [MT_DO_NEXT_VIEW] = {next_view, true},
    [MT_DO_PREVIOUS_VIEW] = {previous_view, true},
    [MT_DO_TARGET] = {next_target, true},
    [MT_DO_BACKEND] = {next_backend, true},
    [MT_DO_MEASURE] = {measure, true},
    [MT_DO_TUNE] = {tune, true},
    [MT_DO_FIRST_BAD] = {first_bad, true},
    [MT_DO_EXPORT] = {export, true},
};

bool mt_app_is_previewing(const mt_app *app)
{
    return app->display.result && app->view == MT_VIEW_GRAPH;
}

void mt_app_act(mt_app *app, mt_action action)
{
    const mt_view *view = mt_views[app->view];
    if ((mt_app_is_previewing(app) && mt_preview_act(app, action)) || (view->act && view->act(app, action)) ||
        move_by_action(app, action))
        return;
    mt_view_id tab = MT_VIEW_GRAPH;
    while (tab < MT_TAB_COUNT && mt_views[tab]->opener != action)
        tab++;
    if ((tab < MT_TAB_COUNT || handlers[action].needs_model) && !mt_app_has_model(app))
        mt_app_say(app, MT_PLAIN, "Open a model first.");
    else if (tab < MT_TAB_COUNT)
        mt_app_show(app, tab);
    else if (handlers[action].run)
        handlers[action].run(app);
}
