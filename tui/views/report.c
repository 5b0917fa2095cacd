/* What a command answered, when that is more than a line or two. */
#include "tui/views/app.h"

#include <string.h>

enum { SHIFT_STEP = 20 };

void mt_report_keep(mt_app *app, const char *title, const char *text)
{
    app->view = app->under;
    mt_arena_free(&app->report.arena);
    memset(&app->report, 0, sizeof app->report);
    mt_arena *arena = &app->report.arena;
    app->report.title = mt_arena_strdup(arena, title);
    for (char *line = mt_arena_strdup(arena, text); *line;) {
        MT_PUSH(arena, app->report.lines, line);
        line += strcspn(line, "\n");
        if (*line)
            *line++ = '\0';
    }
}

void mt_report_show(mt_app *app, const char *title, const char *text)
{
    mt_report_keep(app, title, text);
    mt_app_show(app, MT_VIEW_REPORT);
}

static size_t count(const mt_app *app)
{
    return app->report.lines.count;
}

static const char *label(mt_app *app, size_t row)
{
    return app->report.lines.items[row];
}

static void draw(mt_app *app, mt_box box)
{
    const mt_list *list = &app->lists[MT_VIEW_REPORT];
    mt_pen title = mt_box_rule(&box);
    int rows = mt_list_fit(app, box, count(app));
    mt_putf(&title, MT_BOLD, " %s ", app->report.title);
    if ((size_t)rows < count(app))
        mt_putf(&title, MT_DIM, "line %zu of %zu ", list->cursor + 1, count(app));
    for (int line = 0; line < rows; line++) {
        const char *text = label(app, list->top + (size_t)line);
        mt_pen pen = mt_list_pen(app, line);
        mt_put(&pen, MT_PLAIN, text + mt_text_fit(text, app->report.shift));
    }
}

static bool act(mt_app *app, mt_action action)
{
    if (action == MT_DO_CHOOSE)
        mt_app_act(app, MT_DO_CLOSE);
    else if (action == MT_DO_OPEN || action == MT_DO_FOLD)
        app->report.shift = mt_clamp(app->report.shift + (action == MT_DO_OPEN ? SHIFT_STEP : -SHIFT_STEP), 0,
                                     100 * SHIFT_STEP);
    else
        return false;
    return true;
}

const mt_view mt_report_view = {
    .title = "Report",
    .open_hint = "right",
    .hints = {MT_DO_CLOSE, MT_DO_DOWN, MT_DO_UP, MT_DO_OPEN, MT_DO_SEARCH, MT_DO_PROMPT, MT_DO_HELP},
    .draw = draw,
    .act = act,
    .count = count,
    .label = label,
};
