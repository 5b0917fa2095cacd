/* The passes, each with the number of sites that it has in this model. */
#include "tui/views/run.h"
#include "tui/views/widgets.h"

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

static void put_sites(mt_pen pen, const mt_pass_count *counted, bool stopped)
{
    if (!counted->line)
        mt_put(&pen, MT_DIM, "you choose");
    else if (!counted->counted)
        mt_put(&pen, MT_DIM, stopped ? "not counted" : "…");
    else if (counted->refusal)
        mt_put(&pen, MT_RISKY, "cannot");
    else if (counted->sites)
        mt_putf(&pen, MT_GOOD | MT_BOLD, "%zu site%s", counted->sites, mt_plural(counted->sites));
    else if (counted->skipped)
        mt_putf(&pen, MT_RISKY, "%zu skipped", counted->skipped);
    else
        mt_put(&pen, MT_DIM, "none");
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
    int rows = mt_list_fit(app, box, passes);
    const mt_list *list = &app->lists[MT_VIEW_PASSES];
    for (int line = 0; line < rows; line++) {
        size_t index = list->top + (size_t)line;
        const mt_pass_count *counted = &analysis->passes.items[index];
        mt_pen pen = mt_list_pen(app, line);
        pen.x++;
        mt_put_left(&pen, NAME_WIDTH, counted->sites ? MT_BOLD : MT_PLAIN, mt_pass_at(index)->name);
        put_sites(mt_pen_column(&pen, SITES_WIDTH), counted, analysis->stopped);
        mt_put(&pen, counted->sites ? MT_PLAIN : MT_DIM, mt_pass_at(index)->summary);
    }
    if (passes)
        draw_options(app, side, mt_pass_at(list->cursor), &analysis->passes.items[list->cursor]);
}

static bool act(mt_app *app, mt_action action)
{
    const mt_pass *pass = mt_pass_at(app->lists[MT_VIEW_PASSES].cursor);
    if (!pass || (action != MT_DO_CHOOSE && action != MT_DO_OPEN))
        return false;
    const char *line = ready_line(app, pass);
    const mt_analysis *analysis = &app->display.analysis;
    size_t row = app->lists[MT_VIEW_PASSES].cursor;
    if (line && action == MT_DO_CHOOSE && (row >= analysis->passes.count || analysis->passes.items[row].line))
        mt_app_run(app, mt_arena_printf(&app->work, "preview %s", line));
    else
        mt_app_ask_command(app, mt_arena_printf(&app->work, "preview %s ", line ? line : pass->name));
    return true;
}

static const char *label(mt_app *app, size_t row)
{
    (void)app;
    return mt_pass_at(row)->name;
}

const mt_view mt_passes_view = {
    .title = "Passes",
    .opener = MT_DO_PASSES,
    .choose_hint = "preview",
    .open_hint = "with options",
    .hints = {MT_DO_CHOOSE, MT_DO_OPEN, MT_DO_TARGET, MT_DO_SEARCH, MT_DO_CLOSE, MT_DO_HELP},
    .draw = draw,
    .enter = enter,
    .act = act,
    .count = count,
    .label = label,
};
