/* What a command answered, when that is more than a line or two. */
#include "tui/views/report.h"
#include "tui/views/actions.h"
#include "tui/views/widgets.h"

#include <string.h>

enum { SHIFT_STEP = 20 };

typedef struct {
    mt_arena arena;
    const char *title;
    mt_words lines;
    int shift;
} report_state;

static report_state *state_of(const mt_app *app)
{
    return app->states[MT_VIEW_REPORT];
}

static void release(void *state)
{
    mt_arena_free(&((report_state *)state)->arena);
}

void mt_report_keep(mt_app *app, const char *title, const char *text)
{
    app->view = app->under;
    report_state *report = state_of(app);
    release(report);
    *report = (report_state){0};
    mt_arena *arena = &report->arena;
    report->title = mt_arena_strdup(arena, title);
    for (char *line = mt_arena_strdup(arena, text); *line;) {
        MT_PUSH(arena, report->lines, line);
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

size_t mt_report_lines(const mt_app *app)
{
    return state_of(app)->lines.count;
}

static const char *label(mt_app *app, size_t row)
{
    return state_of(app)->lines.items[row];
}

static void draw(mt_app *app, mt_box box)
{
    const mt_list *list = &app->lists[MT_VIEW_REPORT];
    mt_pen title = mt_box_rule(&box);
    int rows = mt_list_fit(app, box, mt_report_lines(app));
    mt_putf(&title, MT_BOLD, " %s ", state_of(app)->title);
    if ((size_t)rows < mt_report_lines(app))
        mt_putf(&title, MT_DIM, "line %zu of %zu ", list->cursor + 1, mt_report_lines(app));
    for (int line = 0; line < rows; line++) {
        const char *text = label(app, list->top + (size_t)line);
        mt_pen pen = mt_list_pen(app, line);
        mt_put(&pen, MT_PLAIN, text + mt_text_fit(text, state_of(app)->shift));
    }
}

static bool act(mt_app *app, mt_action action)
{
    if (action == MT_DO_CHOOSE)
        mt_app_act(app, MT_DO_CLOSE);
    else if (action == MT_DO_OPEN || action == MT_DO_FOLD)
        state_of(app)->shift = mt_clamp(
            state_of(app)->shift + (action == MT_DO_OPEN ? SHIFT_STEP : -SHIFT_STEP), 0, 100 * SHIFT_STEP);
    else
        return false;
    return true;
}

const mt_view mt_report_view = {
    .title = "Report",
    .open_hint = "right",
    .hints = {MT_DO_CLOSE, MT_DO_DOWN, MT_DO_UP, MT_DO_OPEN, MT_DO_SEARCH, MT_DO_PROMPT, MT_DO_HELP},
    .state_size = sizeof(report_state),
    .release = release,
    .draw = draw,
    .act = act,
    .count = mt_report_lines,
    .label = label,
};
