/* What a command answered, when that is more than a line or two. */
#include "tui/views/report.h"
#include "tui/views/actions.h"
#include "tui/views/widgets.h"

#include <limits.h>
#include <string.h>

enum { SHIFT_STEP = 20, LEAST_WIDTH = 8 };

typedef struct {
    const char *text;
    size_t length, line;
    int indent;
} report_row;

typedef struct {
    mt_arena arena;
    const char *title;
    mt_words lines;
    int shift; /* to the right; the lines then do not wrap */

    mt_arena row_arena;
    MT_LIST(report_row) rows;
    int width; /* that `rows` were wrapped to */
} report_state;

static report_state *state_of(const mt_app *app)
{
    return app->states[MT_VIEW_REPORT];
}

static void release(void *state)
{
    mt_arena_free(&((report_state *)state)->arena);
    mt_arena_free(&((report_state *)state)->row_arena);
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

/* A line goes on under its last column that begins in the left half, or else a little past its own start. */
static int hanging_indent(const char *line, int width)
{
    size_t start = strspn(line, " "), half = mt_text_fit(line, width / 2), column = 0;
    for (size_t at = start + 2; at < half; at++)
        if (line[at] != ' ' && line[at - 1] == ' ' && line[at - 2] == ' ')
            column = at;
    int indent = (int)(column ? column : start + 2);
    return mt_clamp(indent, 0, width / 2);
}

static void wrap_line(report_state *report, size_t line, int width)
{
    const char *text = report->lines.items[line];
    int indent = 0;
    do {
        size_t length = mt_text_fit(text, width - indent);
        for (size_t at = length; text[length] && at > length / 2; at--)
            if (text[at] == ' ') {
                length = at;
                break;
            }
        MT_PUSH(&report->row_arena, report->rows, (report_row){text, length, line, indent});
        text += length + strspn(text + length, " ");
        indent = *text && !indent ? hanging_indent(report->lines.items[line], width) : indent;
    } while (*text);
}

static void wrap(report_state *report, mt_list *list, int width)
{
    if (width == report->width)
        return;
    size_t line = list->cursor < report->rows.count ? report->rows.items[list->cursor].line : 0;
    memset(&report->rows, 0, sizeof report->rows);
    mt_arena_free(&report->row_arena);
    report->width = 0;
    for (size_t i = 0; i < report->lines.count; i++) {
        list->cursor = i == line ? report->rows.count : list->cursor;
        wrap_line(report, i, width);
    }
    report->width = width;
}

static size_t count(const mt_app *app)
{
    return state_of(app)->rows.count;
}

/* A match belongs to the first row of its line. */
static const char *label(mt_app *app, size_t row)
{
    const report_row *at = &state_of(app)->rows.items[row];
    return at->indent ? "" : at->text;
}

static void draw(mt_app *app, mt_box box)
{
    report_state *report = state_of(app);
    mt_list *list = &app->lists[MT_VIEW_REPORT];
    wrap(report, list, report->shift ? INT_MAX : mt_clamp(box.width - 1, LEAST_WIDTH, INT_MAX));
    mt_pen title = mt_box_rule(&box);
    int rows = mt_list_fit(app, box, count(app));
    mt_putf(&title, MT_BOLD, " %s ", report->title);
    if ((size_t)rows < count(app))
        mt_putf(&title, MT_DIM, "line %zu of %zu ", report->rows.items[list->cursor].line + 1,
                report->lines.count);
    for (int line = 0; line < rows; line++) {
        const report_row *row = &report->rows.items[list->top + (size_t)line];
        const char *text = mt_arena_strndup(&app->frame, row->text, row->length);
        mt_pen pen = mt_list_pen(app, line);
        pen.x += row->indent;
        mt_put(&pen, MT_PLAIN, text + mt_text_fit(text, report->shift));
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
    .count = count,
    .label = label,
};
