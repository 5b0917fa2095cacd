/* The panel under a preview: what the plan would change, and its sites around the current one. */
#include "passes/rules/groups.h"
#include "tui/views/graph.h"
#include "tui/views/preview.h"
#include "tui/views/widgets.h"

enum { WIDE_SUMMARY = 100 }; /* columns in which the counts need one line only */

static void put_error_change(const mt_app *app, mt_page *page)
{
    const mt_baseline *baseline = &app->session->baseline;
    const mt_measurement *after = app->session->preview_measurement;
    if (!after)
        return;
    if (mt_pen_room(&page->pen) < 44)
        mt_page_line(page);
    mt_put(&page->pen, MT_DIM, "output error ");
    if (baseline->graph == app->display.graph) {
        mt_put(&page->pen, mt_error_style(baseline->output_error),
               mt_error_cell(baseline->output_error).chars);
        if (baseline->as)
            mt_putf(&page->pen, MT_DIM, " (as %s)", mt_dtype_name(baseline->as));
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
    const mt_findings *before = app->display.analysis.findings, *after = app->display.forecast.findings;
    if (!app->display.analysis.complete || !app->display.forecast.complete) {
        if (app->display.analysis.task.running || app->display.forecast.task.running)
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
    mt_put_census_change(page, &app->display.outline.base->census, &app->display.outline.index->census);
    put_findings_change(app, page);
    put_error_change(app, page);
    for (size_t i = 0; i < plan->notes.count && i < (size_t)page->box.height / 4; i++)
        mt_put(mt_page_line(page), MT_DIM, plan->notes.items[i]);
}

static void put_site(mt_app *app, mt_pen pen, const mt_site *site, bool refused, mt_words names,
                     int name_width)
{
    mt_put(&pen, MT_ACCENT | MT_BOLD, pen.selected ? "›" : " ");
    mt_put_left(&pen, 7,
                refused      ? MT_RISKY
                : site->left ? MT_DIM
                             : MT_GOOD,
                refused      ? mt_preview_refusal_word(app)
                : site->left ? "· leave"
                             : "✓ take");
    const char *name = mt_place_name(site->graph, site->node, site->value);
    mt_put_left(&pen, name_width, site->left ? MT_DIM : MT_PLAIN,
                mt_shorten(&app->frame, name, names.items, names.count, name_width));
    mt_put(&pen, pen.selected ? MT_PLAIN : MT_DIM, site->reason);
}

/* Of a plan of several passes, the one that has this site; else NULL. */
static const mt_plan *part_with(const mt_plan *plan, size_t site)
{
    for (size_t i = 0; plan->parts.count > 1 && i < plan->parts.count; i++) {
        if (site < plan->parts.items[i]->sites.count)
            return plan->parts.items[i];
        site -= plan->parts.items[i]->sites.count;
    }
    return NULL;
}

static void draw_title(mt_app *app, mt_box *panel)
{
    const mt_graph_state *state = mt_graph_state_of(app);
    const mt_plan *plan = app->session->preview;
    size_t left = plan->sites.count - mt_plan_taken(plan);
    mt_pen pen = mt_box_rule(panel);
    mt_putf(&pen, MT_ACCENT | MT_BOLD, " Preview %s ", plan->pass->name);
    if (state->site < plan->sites.count)
        mt_putf(&pen, MT_PLAIN, " site %zu of %zu", state->site + 1, plan->sites.count);
    else
        mt_putf(&pen, MT_PLAIN, " %zu site%s", plan->sites.count, mt_plural(plan->sites.count));
    if (part_with(plan, state->site))
        mt_putf(&pen, MT_DIM, " (%s)", part_with(plan, state->site)->pass->name);
    if (left)
        mt_putf(&pen, MT_PLAIN, ", %zu left", left);
    if (plan->skipped.count)
        mt_putf(&pen, MT_RISKY, ", %zu %s", plan->skipped.count, mt_preview_refusal_word(app));
    mt_putf(&pen, MT_DIM, "%s%s ", plan->args.count ? " " : "", mt_args_line(&app->frame, &plan->args));
}

void mt_preview_panel(mt_app *app, mt_box *box)
{
    const mt_plan *plan = app->session->preview;
    size_t total = mt_preview_entry_count(plan);
    int figures = 1 + (box->width < WIDE_SUMMARY) + (app->session->preview_measurement != NULL);
    int most = mt_clamp(box->height / 4, 3 + figures, 9),
        extra = figures + mt_clamp((int)plan->notes.count, 0, 2);
    mt_box panel = mt_box_take_bottom(
        box, mt_clamp(1 + mt_clamp((int)(total < 9 ? total : 9) + extra, 2, most), 0, box->height / 2));
    draw_title(app, &panel);
    mt_page page = {.box = {panel.y, panel.x + 1, panel.height, panel.width - 2}};
    put_summary(app, &page);
    mt_box_take_top(&panel, page.line);

    size_t rows = (size_t)panel.height < total ? (size_t)panel.height : total,
           current = mt_graph_state_of(app)->site;
    size_t first = current > (rows - !!rows) / 2 ? current - (rows - !!rows) / 2 : 0;
    first = first + rows > total ? total - rows : first;
    if (mt_graph_state_of(app)->was_searched && current >= plan->sites.count && first < plan->sites.count) {
        first = plan->sites.count; /* what was kept leads */
        rows = first + rows > total ? total - first : rows;
    }
    int name_width = 1;
    mt_words names = {0};
    for (size_t i = first; i < first + rows; i++) {
        const mt_site *site = mt_preview_entry(plan, i);
        MT_PUSH(&app->frame, names, mt_place_name(site->graph, site->node, site->value));
        name_width = mt_clamp(mt_text_width(names.items[i - first]) + 1, name_width, panel.width / 3);
    }
    for (size_t i = first; i < first + rows; i++)
        put_site(app, mt_pen_row(panel, (int)(i - first), i == current), mt_preview_entry(plan, i),
                 i >= plan->sites.count, names, name_width);
}
