/* A preview: the graph shows the plan's result, and this panel under it steps through the sites. */
#include "core/graph/query.h"
#include "core/onnx/onnx.h"
#include "passes/rules/groups.h"
#include "tui/commands/measuring.h"
#include "tui/views/app.h"

#include <string.h>

static const double QUICK_MEASUREMENT =
    1.0; /* seconds: a preview repeats one this quick without being asked */

enum { WIDE_SUMMARY = 100 }; /* columns in which the counts need one line only */

/* The panel lists the sites, and after them the refusals. */
static size_t entry_count(const mt_plan *plan)
{
    return plan->sites.count + plan->skipped.count;
}

static const mt_site *site_or_refusal(const mt_plan *plan, size_t index)
{
    return index < plan->sites.count ? &plan->sites.items[index]
                                     : &plan->skipped.items[index - plan->sites.count];
}

const mt_site *mt_preview_site(const mt_app *app)
{
    const mt_plan *plan = app->session->preview;
    return plan && app->desk.site < entry_count(plan) ? site_or_refusal(plan, app->desk.site) : NULL;
}

/* A site whose node was only there between two stages of the pass is found by its value. */
mt_spot mt_preview_spot(const mt_app *app, const mt_site *site)
{
    const mt_outline *outline = &app->desk.outline;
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
    app->desk.site = index;
    app->detail_scroll = 0;
    if (mt_preview_site(app))
        mt_outline_go(&app->desk.outline, mt_preview_spot(app, mt_preview_site(app)), true);
}

static bool is_selected(const mt_app *app, const mt_site *site)
{
    const mt_outline *outline = &app->desk.outline;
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
    for (size_t i = 0; i < entry_count(plan); i++)
        if (is_selected(app, site_or_refusal(plan, i))) {
            app->desk.site = i;
            return;
        }
}

void mt_preview_note_baseline(mt_app *app, double seconds)
{
    const mt_measurement *measurement = app->session->measurement;
    app->desk.baseline.graph = measurement->graph;
    app->desk.baseline.output_error = measurement->output_error;
    app->desk.baseline.as = measurement->as;
    app->desk.baseline.seconds = seconds;
}

static mt_status measure_both(void *context, mt_error *err)
{
    mt_app *app = context;
    mt_desk *desk = &app->desk;
    mt_session *session = app->session;
    mt_measure_options options = {.inputs = session->measure_options.inputs};
    const mt_graph *reference = mt_session_original(session);
    if (desk->against) {
        MT_TRY(mt_onnx_open(desk->against, &reference, err));
        mt_graph_owned_by(&app->work, reference);
    }
    if (desk->baseline.graph != desk->graph) {
        mt_measurement *before;
        double start = mt_seconds();
        MT_TRY(mt_measure(desk->graph, reference, &options, &before, err));
        mt_session_set_measurement(session, before, options);
        mt_preview_note_baseline(app, mt_seconds() - start);
    }
    /* A what-if ends where the preview brings that type in. */
    mt_dtype as = desk->baseline.as;
    if (desk->outline.index->census.by_dtype[as].values <= desk->outline.base->census.by_dtype[as].values)
        options.as = as;
    mt_measurement_free(desk->trial);
    desk->trial = NULL;
    return mt_measure(desk->result, reference, &options, &desk->trial, err);
}

static void measure_if_quick(mt_app *app)
{
    const mt_desk *desk = &app->desk;
    if (!desk->trial && desk->baseline.graph == desk->graph && desk->baseline.seconds < QUICK_MEASUREMENT)
        mt_app_work(app, measure_both, app);
}

void mt_preview_begin(mt_app *app)
{
    mt_desk *desk = &app->desk;
    desk->site = 0;
    desk->preview_from = desk->outline.spot;
    mt_app_show(app, MT_VIEW_GRAPH);
    mt_preview_follow(app);
    go_to_site(app, desk->site < app->session->preview->sites.count ? desk->site : 0);
    measure_if_quick(app);
}

void mt_preview_show_origin(mt_app *app)
{
    mt_outline_go(&app->desk.outline, app->desk.preview_from, true);
    mt_preview_follow(app);
    go_to_site(app, app->desk.site);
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
    size_t count = plan->sites.count, current = app->desk.site;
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

static void end_preview(mt_app *app, bool apply)
{
    mt_session *session = app->session;
    mt_desk *desk = &app->desk;
    size_t steps = session->history.steps.count;
    if (apply)
        mt_session_apply(session, session->preview);
    mt_session_set_preview(session, NULL);
    if (session->history.steps.count > steps) {
        mt_app_say_step(app, "Applied", session->history.current);
        if (desk->trial) { /* it is of the new snapshot */
            mt_analysis_halt(&desk->analysis);
            mt_measurement_free(session->measurement);
            session->measurement = desk->trial;
            desk->trial = NULL;
            mt_preview_note_baseline(app, desk->baseline.graph ? desk->baseline.seconds : QUICK_MEASUREMENT);
        }
    } else {
        mt_app_say(app, MT_PLAIN, apply ? "Every site was left; nothing changed." : "Cancelled the preview.");
    }
    mt_outline_return(&desk->outline, desk->preview_from);
    mt_app_sync(app);
}

static void list_sites(mt_app *app)
{
    const mt_plan *plan = app->session->preview;
    mt_text text = {.arena = &app->work};
    for (size_t i = 0; i < plan->notes.count; i++)
        mt_text_printf(&text, "note     %s\n", mt_printable(&app->work, plan->notes.items[i]));
    for (size_t i = 0; i < entry_count(plan); i++) {
        bool refused = i >= plan->sites.count;
        const mt_site *site = site_or_refusal(plan, i);
        mt_text_printf(&text, "%-8s %s: %s\n",
                       refused      ? "skipped"
                       : site->left ? "left"
                                    : "taken",
                       mt_printable(&app->work, mt_place_name(site->graph, site->node, site->value)),
                       mt_printable(&app->work, site->reason));
    }
    mt_report_show(app, mt_arena_printf(&app->work, "Sites of %s", plan->pass->name), mt_text_string(&text));
}

bool mt_preview_act(mt_app *app, mt_action action)
{
    size_t count = entry_count(app->session->preview);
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
            go_to_site(app, (app->desk.site + (action == MT_DO_NEXT_SITE ? 1 : count - 1)) % count);
        return true;
    case MT_DO_APPLY:
    case MT_DO_CANCEL:
        end_preview(app, action == MT_DO_APPLY);
        return true;
    case MT_DO_LIST_SITES:
        list_sites(app);
        return true;
    case MT_DO_MEASURE:
        mt_app_work(app, measure_both, app);
        return true;
    default:
        return false;
    }
}

/* ---- The panel */

static void put_error_change(const mt_app *app, mt_page *page)
{
    const mt_desk *desk = &app->desk;
    const mt_measurement *after = desk->trial;
    if (!after)
        return;
    if (mt_pen_room(&page->pen) < 44)
        mt_page_line(page);
    mt_put(&page->pen, MT_DIM, "output error ");
    if (desk->baseline.graph == desk->graph) {
        mt_put(&page->pen, mt_error_style(desk->baseline.output_error),
               mt_error_cell(desk->baseline.output_error).chars);
        if (desk->baseline.as)
            mt_putf(&page->pen, MT_DIM, " (as %s)", mt_dtype_name(desk->baseline.as));
        mt_putf(&page->pen, MT_BOLD, " %s ", mt_arrow());
    }
    mt_put(&page->pen, mt_error_style(after->output_error) | MT_BOLD,
           mt_error_cell(after->output_error).chars);
    if (after->made_up_inputs)
        mt_put(&page->pen, MT_DIM, " on made-up inputs");
}

static bool is_measured(const mt_rule *rule)
{
    const mt_rule *const *measured = mt_rules_measured.rules;
    while (*measured && *measured != rule)
        measured++;
    return *measured != NULL;
}

/* The result is checked without a run, so the findings of one are left out on both sides. */
static void put_findings_change(const mt_app *app, mt_page *page)
{
    const mt_findings *before = app->desk.analysis.findings, *after = app->desk.forecast.findings;
    if (!app->desk.analysis.complete || !app->desk.forecast.complete) {
        if (app->desk.analysis.job.running || app->desk.forecast.job.running)
            mt_put(&page->pen, MT_DIM, "checking…   ");
        return;
    }
    size_t counts[MT_NOTE + 1] = {0};
    for (size_t i = 0; i < before->list.count; i++)
        counts[before->list.items[i].severity] += !is_measured(before->list.items[i].rule);
    static const char *const labels[] = {[MT_ERROR] = "errors", [MT_WARNING] = "warnings"};
    for (mt_severity severity = MT_ERROR; severity <= MT_WARNING; severity++)
        if (counts[severity] || after->counts[severity])
            mt_put_count_change(page, labels[severity], counts[severity], after->counts[severity],
                                after->counts[severity] < counts[severity] ? MT_GOOD
                                                                           : mt_severity_style(severity));
}

static void put_summary(mt_app *app, mt_page *page)
{
    const mt_plan *plan = app->session->preview;
    mt_page_line(page);
    mt_put_census_change(page, &app->desk.outline.base->census, &app->desk.outline.index->census);
    put_findings_change(app, page);
    put_error_change(app, page);
    for (size_t i = 0; i < plan->notes.count && i < (size_t)page->box.height / 4; i++)
        mt_put(mt_page_line(page), MT_DIM, plan->notes.items[i]);
}

static void put_site(mt_app *app, mt_pen pen, const mt_site *site, bool refused, int name_width)
{
    mt_put(&pen, MT_ACCENT | MT_BOLD, pen.selected ? "›" : " ");
    mt_put_left(&pen, 7,
                refused      ? MT_RISKY
                : site->left ? MT_DIM
                             : MT_GOOD,
                refused      ? "skipped"
                : site->left ? "· leave"
                             : "✓ take");
    const char *name = mt_place_name(site->graph, site->node, site->value);
    mt_put_left(&pen, name_width, site->left ? MT_DIM : MT_PLAIN,
                mt_shorten(&app->frame, name, NULL, 0, name_width));
    mt_put(&pen, pen.selected ? MT_PLAIN : MT_DIM, site->reason);
}

static void draw_title(mt_app *app, mt_box *panel)
{
    const mt_plan *plan = app->session->preview;
    size_t left = plan->sites.count - mt_plan_taken(plan);
    mt_pen pen = mt_box_rule(panel);
    mt_putf(&pen, MT_ACCENT | MT_BOLD, " Preview %s ", plan->pass->name);
    if (app->desk.site < plan->sites.count)
        mt_putf(&pen, MT_PLAIN, " site %zu of %zu", app->desk.site + 1, plan->sites.count);
    else
        mt_putf(&pen, MT_PLAIN, " %zu site%s", plan->sites.count, mt_plural(plan->sites.count));
    if (left)
        mt_putf(&pen, MT_PLAIN, ", %zu left", left);
    if (plan->skipped.count)
        mt_putf(&pen, MT_RISKY, ", %zu skipped", plan->skipped.count);
    mt_putf(&pen, MT_DIM, "%s%s ", plan->args.count ? " " : "", mt_args_line(&app->frame, &plan->args));
}

void mt_preview_panel(mt_app *app, mt_box *box)
{
    const mt_plan *plan = app->session->preview;
    size_t total = entry_count(plan);
    int figures = 1 + (box->width < WIDE_SUMMARY) + (app->desk.trial != NULL);
    int most = mt_clamp(box->height / 4, 3 + figures, 9),
        extra = figures + mt_clamp((int)plan->notes.count, 0, 2);
    mt_box panel = mt_box_take_bottom(
        box, mt_clamp(1 + mt_clamp((int)(total < 9 ? total : 9) + extra, 2, most), 0, box->height / 2));
    draw_title(app, &panel);
    mt_page page = {.box = {panel.y, panel.x + 1, panel.height, panel.width - 2}};
    put_summary(app, &page);
    mt_box_take_top(&panel, page.line);

    size_t rows = (size_t)panel.height < total ? (size_t)panel.height : total, current = app->desk.site;
    size_t first = current > (rows - !!rows) / 2 ? current - (rows - !!rows) / 2 : 0;
    first = first + rows > total ? total - rows : first;
    int name_width = 1;
    for (size_t i = first; i < first + rows; i++) {
        const mt_site *site = site_or_refusal(plan, i);
        name_width = mt_clamp(mt_text_width(mt_place_name(site->graph, site->node, site->value)) + 1,
                              name_width, panel.width / 3);
    }
    for (size_t i = first; i < first + rows; i++)
        put_site(app, mt_pen_row(panel, (int)(i - first), i == current), site_or_refusal(plan, i),
                 i >= plan->sites.count, name_width);
}
