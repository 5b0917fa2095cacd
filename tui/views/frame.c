/* What surrounds every view: the header, the tabs, and the footer with its message, prompt or hints. */
#include "tui/views/frame.h"
#include "core/graph/query.h"
#include "passes/measure/blame/diagnosis.h"
#include "tui/commands/measuring.h"
#include "tui/views/actions.h"
#include "tui/views/part.h"
#include "tui/views/widgets.h"

#include <inttypes.h>
#include <string.h>

enum { TABS_FROM_HEIGHT = 28, LONGEST_TAB = 12, MOST_MESSAGE_LINES = 4, MOST_CANDIDATE_LINES = 6 };

/* ---- Header */

/* Whether there was one to show. No finding need explain it. */
static bool put_failure(const mt_measurement *measurement, mt_pen *pen)
{
    if (!measurement || (!measurement->diagnosis->fails && mt_outputs_were_compared(measurement)))
        return false;
    const mt_diagnosis *diagnosis = measurement->diagnosis;
    mt_metric metric = diagnosis->goal.metric;
    if (diagnosis->score > diagnosis->goal.tolerance)
        mt_putf(pen, MT_BAD | MT_BOLD, "%s %s  ", metric == MT_METRIC_L2 ? "off by" : mt_metric_name(metric),
                mt_error_cell(diagnosis->score).chars);
    else
        mt_put(pen, MT_RISKY | MT_BOLD, "not compared  ");
    return true;
}

/* Draws nothing if the pen is off the screen, so it also measures. */
static void put_status(const mt_app *app, mt_pen *pen)
{
    const mt_display *display = &app->display;
    const mt_analysis *analysis = &display->analysis;
    if (display->outline.mark_count)
        mt_putf(pen, MT_ACCENT, "%u marked  ", display->outline.mark_count);
    if (app->session->target) {
        mt_put(pen, MT_DIM, "target ");
        mt_putf(pen, mt_dtype_style(app->session->target) | MT_BOLD, "%s  ",
                mt_dtype_name(app->session->target));
    }
    if (app->session->backend) {
        mt_put(pen, MT_DIM, "for ");
        mt_putf(pen, MT_BOLD, "%s  ", app->session->backend->name);
        const mt_measurement *shown = mt_app_measurement(app);
        const char *measured_for = !shown ? NULL : shown->backend ? shown->backend->name : shown->provider;
        if (shown && (!measured_for || strcmp(measured_for, app->session->backend->name) != 0))
            mt_putf(pen, MT_RISKY, "measured for %s  ", measured_for ? measured_for : "none");
    }
    if (mt_part_entered(app))
        mt_putf(pen, MT_ACCENT | MT_BOLD, "in %s  ", mt_part_entered(app)->name);
    if (display->result) { /* the findings are of the snapshot, and the rest of the header is not */
        mt_put(pen, MT_ACCENT | MT_BOLD, "preview, not applied  ");
        return;
    }
    for (mt_severity severity = MT_ERROR; analysis->findings && severity <= MT_WARNING; severity++) {
        size_t count = analysis->findings->counts[severity];
        if (count)
            mt_putf(pen, mt_severity_style(severity) | MT_BOLD, "%s %zu %s%s  ", mt_severity_glyph(severity),
                    count, mt_severity_name(severity), mt_plural(count));
    }
    bool fails = put_failure(mt_whole_measurement(app), pen);
    int percent = analysis->task.percent;
    if (analysis->stopped && !analysis->complete)
        mt_put(pen, MT_RISKY, "scan stopped  ");
    else if (analysis->task.running && percent >= 0)
        mt_putf(pen, MT_DIM, "scanning %2d%%  ", percent);
    else if (!analysis->findings || !analysis->complete || analysis->task.running)
        mt_put(pen, MT_DIM, "scanning…  ");
    else if (!fails && !analysis->findings->counts[MT_ERROR] && !analysis->findings->counts[MT_WARNING])
        mt_put(pen, MT_GOOD, "✓ no problems  ");
}

static void put_if_room(mt_pen *pen, mt_style style, const char *text)
{
    if (mt_text_width(text) + 2 < mt_pen_room(pen))
        mt_putf(pen, style, "  %s", text);
}

/* The commonest types by values, floats first. */
static void put_mix(mt_arena *arena, mt_pen *pen, const mt_census *census)
{
    mt_dtype_set shown = 0;
    for (int rank = 0; rank < 4; rank++) {
        mt_dtype most = MT_UNKNOWN;
        uint64_t values = 0;
        for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++)
            if (!(shown & MT_DTYPE_BIT(dtype)) && census->by_dtype[dtype].values &&
                mt_dtype_is_float(dtype) - mt_dtype_is_float(most) +
                        (census->by_dtype[dtype].values > values) >
                    0) {
                most = dtype;
                values = census->by_dtype[dtype].values;
            }
        if (!most)
            return;
        shown |= MT_DTYPE_BIT(most);
        double percent = 100 * (double)values / (double)census->values;
        put_if_room(pen, mt_dtype_style(most),
                    percent < 1 ? mt_arena_printf(arena, "%s <1%%", mt_dtype_name(most))
                                : mt_arena_printf(arena, "%s %.0f%%", mt_dtype_name(most), percent));
    }
}

static void draw_header(mt_app *app, mt_box box)
{
    mt_pen pen = mt_pen_row(box, 0, true);
    if (!app->display.graph || box.width >= 100)
        mt_put(&pen, MT_ACCENT | MT_BOLD, " mantissa ");
    if (!app->display.graph)
        return;
    mt_pen status = {.y = -1, .end = box.width};
    put_status(app, &status);
    int width = mt_clamp(status.x - 1, 0, box.width * 2 / 3);
    status = (mt_pen){pen.y, box.width - width, box.width + 1, true};
    put_status(app, &status);
    pen.end -= width + 1;

    mt_arena *arena = &app->frame;
    const mt_index *index = app->display.outline.index;
    const char *path = app->session->path, *slash = strrchr(path, '/');
    mt_putf(&pen, MT_BOLD, " %s%s ",
            mt_shorten(arena, slash ? slash + 1 : path, NULL, 0, mt_pen_room(&pen) - 4),
            mt_session_unexported(app->session) ? "*" : "");
    put_if_room(&pen, MT_PLAIN,
                mt_arena_printf(arena, "opset %" PRId64, mt_scope_opset(index->graph, MT_MAIN, "")));
    put_if_room(&pen, MT_PLAIN, mt_arena_printf(arena, "%u node%s", index->count, mt_plural(index->count)));
    put_if_room(&pen, MT_PLAIN, mt_bytes_text(index->census.weight_bytes).chars);
    put_mix(arena, &pen, &index->census);
}

/* The most letters of a title with which all tabs fit. The current one keeps all of its own. */
static int tab_letters(const mt_app *app, int room)
{
    int letters = LONGEST_TAB;
    for (; letters > 1; letters--) {
        int width = 0;
        for (mt_view_id tab = MT_VIEW_GRAPH; tab < MT_TAB_COUNT; tab++)
            width += (int)(strlen(" 1 ") +
                           strnlen(mt_views[tab]->title, tab == app->under ? LONGEST_TAB : (size_t)letters));
        if (width <= room)
            break;
    }
    return letters;
}

static void draw_tabs(mt_app *app, mt_box box)
{
    mt_canvas_clear(box);
    mt_pen pen = mt_pen_at(box, 0);
    int letters = tab_letters(app, box.width);
    bool has_room = tab_letters(app, box.width - 2 * MT_TAB_COUNT) == LONGEST_TAB;
    app->tab_line = box.y;
    for (mt_view_id tab = MT_VIEW_GRAPH; tab < MT_TAB_COUNT; tab++) {
        char digit = (char)('1' + tab);
        const mt_binding *binding = mt_keymap_find(&app->keymap, (mt_key)digit, 0);
        mt_put(&pen, MT_DIM, " ");
        if (binding && binding->action == mt_views[tab]->opener)
            mt_putf(&pen, MT_DIM, "%c ", digit);
        if (tab == app->under)
            mt_put(&pen, MT_ACCENT | MT_BOLD | MT_UNDERLINED, mt_views[tab]->title);
        else
            mt_putf(&pen, MT_DIM, "%.*s", letters, mt_views[tab]->title);
        pen.x += has_room ? 2 : 0;
        app->tab_ends[tab] = pen.x;
    }
}

/* ---- Footer */

static bool hint_applies(const mt_app *app, mt_action action)
{
    const mt_display *display = &app->display;
    if (app->view != MT_VIEW_GRAPH)
        return true;
    mt_row row = mt_outline_selected(&display->outline);
    const mt_finding *finding = mt_finding_groups_current(&display->grouped);
    const mt_measurement *measurement = mt_app_measurement(app);
    switch (action) {
    case MT_DO_NEXT_FINDING:
        return finding != NULL;
    case MT_DO_FIX:
        return finding && finding->fix;
    case MT_DO_CHOOSE:
        return row.kind == MT_ROW_FOLD || row.kind == MT_ROW_BODY || row.is_family;
    case MT_DO_FIRST_BAD:
        return measurement && measurement->first_bad;
    case MT_DO_UNDO:
        return app->session->history.current > 0;
    case MT_DO_EXPORT:
        return mt_session_unexported(app->session);
    default:
        return true;
    }
}

/* As many as fit; the key for help always does. */
static void draw_hints(mt_app *app, mt_pen pen)
{
    static const mt_action preview_hints[] = {MT_DO_APPLY,      MT_DO_TAKE,      MT_DO_LEAVE,
                                              MT_DO_NEXT_SITE,  MT_DO_CANCEL,    MT_DO_MEASURE,
                                              MT_DO_LIST_SITES, MT_DO_LEAVE_ALL, MT_DO_HELP};
    const mt_view *view = mt_views[app->view];
    const mt_action *hint = mt_app_is_previewing(app) ? preview_hints : view->hints;
    mt_pen others = pen;
    others.end -= (int)strlen(" ? help ");
    for (; *hint != MT_DO_HELP; hint++) {
        const char *own = *hint == MT_DO_CHOOSE ? view->choose_hint
                          : *hint == MT_DO_OPEN ? view->open_hint
                                                : NULL;
        const char *text = own ? own : mt_actions[*hint].hint;
        bool quits = *hint == MT_DO_CLOSE && (app->view == MT_VIEW_GRAPH || !mt_app_has_model(app)) &&
                     app->view == app->under;
        if (hint_applies(app, *hint))
            mt_put_hint(app, &others, *hint, quits ? "quit" : text);
    }
    pen.x = others.x;
    mt_put_hint(app, &pen, MT_DO_HELP, mt_actions[MT_DO_HELP].hint);
}

static void put_answer(mt_pen *pen, const char *key, const char *meaning)
{
    mt_putf(pen, MT_ACCENT | MT_BOLD, " %s", key);
    mt_putf(pen, MT_PLAIN, " %s  ", meaning);
}

static const char *draw_question(mt_app *app, mt_pen pen)
{
    if (app->question == MT_ASKING_QUIT) {
        put_answer(&pen, "y", "quit and drop them");
        put_answer(&pen, mt_app_key(app, MT_DO_EXPORT).chars, "export");
        put_answer(&pen, "Esc", "stay");
        return "There are unexported changes. Quit?";
    }
    put_answer(&pen, "y", "recover");
    put_answer(&pen, "n", "discard");
    put_answer(&pen, "Esc", "decide later");
    mt_words steps = app->journal.offer;
    return mt_arena_printf(&app->frame,
                           "An earlier run left %zu unexported step%s, ending in: %.100s. Recover?",
                           steps.count, mt_plural(steps.count), steps.items[steps.count - 1]);
}

/* Gives the cursor's column. The line scrolls to keep it in sight. */
static int draw_prompt(const mt_prompt *prompt, mt_pen pen)
{
    mt_putf(&pen, MT_ACCENT | MT_BOLD, "%c", prompt->sign);
    const char *before = prompt->before;
    for (int over = mt_text_width(before) + 2 - mt_pen_room(&pen); over > 0 && *before;)
        over -= mt_char_width(mt_char_next(&before));
    mt_put(&pen, MT_PLAIN, before);
    int cursor = pen.x;
    mt_put(&pen, MT_PLAIN, prompt->after);
    return cursor;
}

/* As a shell does, lists them without the folders or name scopes that they all share. */
static mt_words without_shared_scope(mt_arena *arena, mt_words words)
{
    const char *first = words.items[0];
    size_t shared = strlen(first);
    for (size_t i = 0; i < words.count; i++)
        while (shared && (first[shared - 1] != '/' || strncmp(first, words.items[i], shared) != 0 ||
                          !words.items[i][shared]))
            shared--;
    mt_words ends = {0};
    for (size_t i = 0; i < words.count; i++)
        MT_PUSH(arena, ends, words.items[i] + shared);
    return ends;
}

static void draw_candidates(mt_app *app, mt_box *body)
{
    const mt_prompt *prompt = &app->prompt;
    mt_words words = without_shared_scope(&app->frame, prompt->candidates);
    int width = 1;
    for (size_t i = 0; i < words.count; i++)
        width = mt_clamp(mt_text_width(words.items[i]) + 1, width, mt_clamp(body->width - 2, 1, 60));
    size_t columns = (size_t)mt_clamp((body->width - 1) / (width + 1), 1, 20);
    int lines = mt_clamp((int)((words.count + columns - 1) / columns), 1, MOST_CANDIDATE_LINES);
    size_t page = columns * (size_t)lines,
           first = prompt->candidate ? (prompt->candidate - 1) / page * page : 0;
    mt_box box = mt_box_take_bottom(body, lines + 1);
    mt_canvas_clear(box);
    mt_box_title(&box, mt_arena_printf(&app->frame, "%zu completions", prompt->candidate_total));
    for (size_t i = first; i < words.count && i < first + page; i++) {
        mt_pen pen = mt_pen_at(box, (int)((i - first) / columns));
        pen.x += 1 + (int)(i % columns) * (width + 1);
        pen.selected = i + 1 == prompt->candidate;
        mt_put(&pen, MT_PLAIN, mt_shorten(&app->frame, words.items[i], words.items + first, 1, width));
    }
}

/* A short message lies in the rule above the last line; a long one covers the bottom of the view. */
static void draw_message(mt_box *body, mt_box rule, mt_style style, const char *text)
{
    if (!strchr(text, '\n') && mt_text_width(text) + 4 <= rule.width) {
        mt_pen pen = mt_box_rule(&rule);
        if (*text)
            mt_putf(&pen, style, " %s ", text);
        return;
    }
    mt_page page = {.box = {.x = 1, .width = rule.width - 2}};
    mt_page_line(&page);
    mt_page_wrap(&page, style, 0, text);
    body->height += rule.height;
    mt_box box = mt_box_take_bottom(body, mt_clamp(page.line, 1, MOST_MESSAGE_LINES) + 1);
    mt_canvas_clear(box);
    mt_box_rule(&box);
    page = (mt_page){.box = {box.y, 1, box.height, box.width - 2}};
    mt_page_line(&page);
    mt_page_wrap(&page, style, 0, text);
}

void mt_frame_draw(mt_app *app)
{
    mt_box body = mt_canvas_box();
    mt_canvas_clear(body);
    bool has_tabs = body.height >= TABS_FROM_HEIGHT && app->display.graph;
    mt_pen last_line = mt_pen_at(mt_box_take_bottom(&body, 1), 0);
    draw_header(app, mt_box_take_top(&body, 1));
    memset(app->tab_ends, 0, sizeof app->tab_ends);
    if (has_tabs)
        draw_tabs(app, mt_box_take_top(&body, 1));
    mt_box rule = mt_box_take_bottom(&body, 1);
    do {
        app->overscrolled = false;
        mt_canvas_clear(body);
        mt_views[app->view]->draw(app, body);
    } while (app->overscrolled);

    const mt_prompt *prompt = &app->prompt;
    const char *message = app->search.remaining ? "Searching…" : app->message;
    mt_style style = app->search.remaining ? MT_DIM : app->message_style;
    int cursor = -1;
    if (prompt->sign) {
        cursor = draw_prompt(prompt, last_line);
        style = *message ? style : MT_DIM;
        message = *message || !prompt->usage ? message : prompt->usage;
    } else if (app->question) {
        message = draw_question(app, last_line);
        style = MT_RISKY | MT_BOLD;
    } else {
        draw_hints(app, last_line);
    }
    if (!has_tabs && app->display.graph && !*message && !prompt->sign) /* a low screen has no line to spare */
        draw_tabs(app, rule);
    else
        draw_message(&body, rule, style, message);
    if (prompt->candidates.count)
        draw_candidates(app, &body);
    mt_canvas_show(cursor < 0 ? -1 : last_line.y, cursor);
}

static mt_pen take_last_line(void)
{
    mt_box screen = mt_canvas_box(), line = mt_box_take_bottom(&screen, 1);
    mt_canvas_clear(line);
    return mt_pen_at(line, 0);
}

void mt_frame_draw_progress(const char *activity, uint64_t done, uint64_t total)
{
    mt_pen pen = take_last_line();
    mt_putf(&pen, MT_BOLD, " %s… ", activity);
    if (total > 1) {
        mt_put_bar(&pen, 20, MT_ACCENT, (double)done / (double)total);
        mt_putf(&pen, MT_PLAIN, "%3.0f%% ", 100 * (double)done / (double)total);
    } else {
        mt_put_repeated(&pen, MT_ACCENT, "·", 1 + (int)(mt_seconds() * 3) % 3);
        pen.x += 3 - (int)(mt_seconds() * 3) % 3;
    }
    put_answer(&pen, "Esc", "cancel");
    mt_canvas_show(-1, 0);
}

void mt_frame_draw_failure(const mt_app *app)
{
    mt_pen pen = take_last_line();
    mt_putf(&pen, MT_BAD, " %s", app->message);
    mt_canvas_show(-1, 0);
}
