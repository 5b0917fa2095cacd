/* The passes, each with the number of sites that it has in this model. */
#include "tui/views/run.h"
#include "tui/views/sheet.h"
#include "tui/views/widgets.h"

#include <math.h>
#include <string.h>

enum { NAME_WIDTH = 17, SITES_WIDTH = 12 };

static size_t count(const mt_app *app)
{
    (void)app;
    size_t passes = 0;
    while (mt_pass_at(passes))
        passes++;
    return passes;
}

static bool offers(const mt_param *param, mt_dtype dtype)
{
    const char *name = mt_dtype_name(dtype);
    size_t length = strlen(name);
    for (const char *at = param->choices; at && (at = strstr(at, name)); at++)
        if ((at == param->choices || at[-1] == '|') && (!at[length] || at[length] == '|'))
            return true;
    return !param->choices;
}

/* The pass with the target, or f16, for a type that it needs; NULL if it needs anything else. */
static const char *ready_line(mt_app *app, const mt_pass *pass)
{
    mt_text line = {.arena = &app->work};
    mt_text_add(&line, pass->name);
    mt_dtype target = app->session->target;
    for (const mt_param *param = pass->params; param && param->name; param++) {
        if (app->session->backend && strcmp(param->name, "--for") == 0)
            mt_text_printf(&line, " --for %s", app->session->backend->name);
        if (!param->required)
            continue;
        mt_dtype dtype = target && offers(param, target) ? target : MT_F16;
        if (param->name[0] != '-' || param->kind != MT_ARG_DTYPE || !offers(param, dtype))
            return NULL;
        mt_text_printf(&line, " %s %s", param->name, mt_dtype_name(dtype));
    }
    return mt_text_string(&line);
}

static void enter(mt_app *app)
{
    mt_words lines = {0};
    for (size_t i = 0; mt_pass_at(i); i++) {
        const char *line = ready_line(app, mt_pass_at(i));
        MT_PUSH(&app->work, lines,
                line ? mt_arena_printf(&app->work, "%s%s", line, mt_app_only(app, mt_pass_at(i))) : NULL);
    }
    mt_analysis_count_passes(&app->display.analysis, lines);
}

static mt_cell sites_cell(mt_app *app, const mt_pass_count *counted)
{
    if (!counted->line)
        return (mt_cell){NAN, MT_DIM, "you choose"};
    if (!counted->counted)
        return (mt_cell){NAN, MT_DIM, app->display.analysis.stopped ? "not counted" : "…"};
    if (counted->refusal)
        return (mt_cell){0, MT_RISKY, "cannot"};
    if (counted->sites)
        return (mt_cell){
            (double)counted->sites, MT_GOOD | MT_BOLD,
            mt_arena_printf(&app->frame, "%zu site%s", counted->sites, mt_plural(counted->sites))};
    return counted->skipped
               ? (mt_cell){0, MT_RISKY, mt_arena_printf(&app->frame, "%zu skipped", counted->skipped)}
               : (mt_cell){0, MT_DIM, "none"};
}

static mt_cell cell(mt_app *app, size_t item, size_t column)
{
    enum { NAME, SITES };
    const mt_analysis *analysis = &app->display.analysis;
    mt_pass_count counted = item < analysis->passes.count ? analysis->passes.items[item] : (mt_pass_count){0};
    return column == SITES  ? sites_cell(app, &counted)
           : column == NAME ? (mt_cell){0, counted.sites ? MT_BOLD : MT_PLAIN, mt_pass_at(item)->name}
                            : (mt_cell){0, counted.sites ? MT_PLAIN : MT_DIM, mt_pass_at(item)->summary};
}

/* The counts come in one by one. */
static mt_sheet sheet_of(const mt_app *app)
{
    static const mt_column columns[] = {
        {"pass", NAME_WIDTH}, {"sites", SITES_WIDTH, mt_whole_cell}, {"what it does", MT_REST}, {0}};
    mt_sheet sheet = {columns, count(app), cell, app->states[MT_VIEW_PASSES]};
    for (size_t i = 0; i < app->display.analysis.passes.count; i++)
        sheet.edition +=
            app->display.analysis.passes.items[i].counted + app->display.analysis.passes.items[i].sites;
    return sheet;
}

static void draw_options(mt_app *app, mt_box box, const mt_pass *pass, const mt_pass_count *counted)
{
    mt_page page = mt_pane_begin(box, pass->name, app->detail_scroll);
    mt_page_line(&page);
    mt_page_wrap(&page, MT_ACCENT, 2,
                 mt_arena_printf(&app->frame, "%s%s", pass->name,
                                 pass->params ? mt_params_usage(&app->frame, pass->params) : ""));
    if (counted->counted && counted->line) {
        mt_page_line(&page);
        mt_page_wrap(&page, counted->refusal ? MT_RISKY : MT_PLAIN, 0,
                     counted->refusal
                         ? counted->refusal
                         : mt_arena_printf(&app->frame, "%.80s has %zu site%s and skips %zu.", counted->line,
                                           counted->sites, mt_plural(counted->sites), counted->skipped));
    }
    if (pass->params && pass->params->name)
        mt_page_line(&page);
    for (const mt_param *param = pass->params; param && param->name; param++) {
        mt_putf(mt_page_line(&page), MT_BOLD, "%s  ", param->name);
        mt_page_wrap(&page, MT_PLAIN, 4, param->help ? param->help : "");
    }
    mt_page_line(&page);
    mt_page_line(&page);
    mt_page_wrap(&page, MT_DIM, 0, pass->help ? pass->help : pass->summary);
    mt_pane_end(app, &page);
}

static void draw(mt_app *app, mt_box box)
{
    const mt_analysis *analysis = &app->display.analysis;
    size_t passes = count(app);
    if (analysis->passes.count != passes) /* the snapshot or the target has changed */
        enter(app);
    mt_box side = mt_split(&box, box.height * 2 / 5);
    unsigned marks = app->display.outline.mark_count;
    mt_box_title(&box,
                 marks ? mt_arena_printf(&app->frame, "Passes, on %u marked node%s", marks, mt_plural(marks))
                       : "Passes");
    mt_sheet_draw(app, box, sheet_of(app));
    size_t item = mt_sheet_selected(app, sheet_of(app));
    if (passes)
        draw_options(app, side, mt_pass_at(item), &analysis->passes.items[item]);
}

static bool act(mt_app *app, mt_action action)
{
    size_t row = mt_sheet_selected(app, sheet_of(app));
    const mt_pass *pass = mt_pass_at(row);
    if (!pass || (action != MT_DO_CHOOSE && action != MT_DO_OPEN))
        return mt_sheet_act(app, sheet_of(app), action);
    const char *line = ready_line(app, pass);
    const mt_analysis *analysis = &app->display.analysis;
    if (line && action == MT_DO_CHOOSE && (row >= analysis->passes.count || analysis->passes.items[row].line))
        mt_app_run(app, mt_arena_printf(&app->work, "preview %s", line));
    else
        mt_app_ask_command(app, mt_arena_printf(&app->work, "preview %s ", line ? line : pass->name));
    return true;
}

static const char *label(mt_app *app, size_t row)
{
    return mt_pass_at(mt_sheet_item(app, sheet_of(app), row))->name;
}

const mt_view mt_passes_view = {
    .title = "Passes",
    .opener = MT_DO_PASSES,
    .choose_hint = "preview",
    .open_hint = "with options",
    .hints = {MT_DO_CHOOSE, MT_DO_OPEN, MT_DO_TARGET, MT_DO_SEARCH, MT_DO_CLOSE, MT_DO_HELP},
    .state_size = sizeof(mt_sorting),
    .release = mt_sheet_forget,
    .draw = draw,
    .enter = enter,
    .act = act,
    .count = count,
    .label = label,
};
