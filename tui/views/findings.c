/* Findings: the panel under the graph, and the view that lists them all by rule. */
#include "tui/views/findings.h"
#include "tui/views/actions.h"
#include "tui/views/preview.h"
#include "tui/views/run.h"
#include "tui/views/sheet.h"
#include "tui/views/widgets.h"

enum { MOST_MESSAGE_LINES = 3, RULE_WIDTH = 20, READABLE = 36 /* columns of a message */ };

static const char *place_of(const mt_app *app, const mt_finding *finding)
{
    return mt_place_name(app->display.graph, finding->node, finding->value);
}

void mt_findings_go(mt_app *app)
{
    const mt_outline *outline = &app->display.outline;
    mt_finding_groups *grouped = &app->display.grouped;
    size_t position = grouped->current;
    const mt_finding *finding = mt_finding_groups_current(grouped);
    mt_node_id node = mt_finding_node(app->display.graph, finding);
    mt_spot spot = node ? mt_spot_of_node(outline, node) : mt_spot_of_value(outline, finding->value);
    if (!mt_app_jump(app, spot))
        mt_app_show(app, MT_VIEW_GRAPH);
    mt_finding_groups_visit(grouped, position);
}

void mt_findings_fix(mt_app *app)
{
    const mt_finding *finding = mt_finding_groups_current(&app->display.grouped);
    if (!finding->fix) {
        mt_app_say(app, MT_PLAIN, "No command fixes this one; :rules %s explains it.", finding->rule->id);
        return;
    }
    const char *pass = mt_without_apply(finding->fix);
    const char *line = mt_arena_printf(&app->work, "%s%s", pass != finding->fix ? "preview " : "", pass);
    mt_findings_go(app);
    mt_outline_clear_marks(&app->display.outline);
    if (mt_app_run(app, line) && app->session->preview)
        mt_preview_show_origin(app);
}

static void put_rule(mt_pen *pen, const mt_finding *finding)
{
    mt_style style = mt_severity_style(finding->severity);
    mt_put_left(pen, 1, style | MT_BOLD, mt_severity_glyph(finding->severity));
    mt_put(pen, style | MT_BOLD, finding->rule->id);
    pen->x++;
}

static void put_fix(mt_app *app, mt_page *page, const mt_finding *finding)
{
    if (!finding->fix)
        return;
    mt_pen *pen = mt_page_line(page);
    pen->x += 3;
    mt_putf(pen, MT_ACCENT | MT_BOLD, "%s ", mt_app_key(app, MT_DO_FIX).chars);
    mt_put(pen, MT_ACCENT, finding->fix);
}

static void put_group(mt_app *app, mt_page *page, const mt_finding_group *group, bool current, int most_lines)
{
    const mt_finding_groups *grouped = &app->display.grouped;
    const mt_finding *finding = grouped->list[current ? grouped->current : group->first];
    const char *message = mt_printable(&app->frame, finding->message);
    mt_pen *pen = mt_page_line(page);
    mt_put(pen, MT_ACCENT | MT_BOLD, current ? "›" : " ");
    put_rule(pen, finding);
    if (group->count > 1 && current)
        mt_putf(pen, MT_DIM, "%zu of %zu ", grouped->current - group->first + 1, group->count);
    else if (group->count > 1)
        mt_putf(pen, MT_DIM, "%zu times ", group->count);
    pen->x++;
    if (!current) {
        mt_put(pen, MT_DIM, message);
        return;
    }
    mt_page lines = *page; /* the message gets so many lines and no more */
    lines.box.height = mt_clamp(page->line - 1 - page->scroll + most_lines, 0, page->box.height);
    mt_page_wrap(&lines, MT_PLAIN, 3, message);
    page->line = mt_clamp(lines.line, 0, page->line - 1 + most_lines);
    put_fix(app, page, finding);
}

void mt_findings_panel(mt_app *app, mt_box *box, bool is_low)
{
    const mt_finding_groups *grouped = &app->display.grouped;
    const mt_analysis *analysis = &app->display.analysis;
    if (analysis->failure.status) {
        mt_box panel = mt_box_take_bottom(box, 2);
        mt_page page = mt_pane_begin(panel, "Findings", 0);
        mt_putf(mt_page_line(&page), MT_BAD, "The check failed: %s", analysis->failure.message);
        return;
    }
    if (!grouped->count)
        return;
    int most = mt_clamp(box->height / 5, 3, 7);
    int height = mt_clamp((int)grouped->groups.count + 2, 3, most);
    mt_node_id node = grouped->nodes[grouped->current];
    bool is_at_hand = grouped->visited && (!node || mt_outline_row_of(&app->display.outline, node) ==
                                                        app->display.outline.cursor);
    height = !is_low ? height : is_at_hand ? 3 : 1;
    mt_box panel = mt_box_take_bottom(box, mt_clamp(height + 1, 0, box->height / 2));
    mt_pen title = mt_box_rule(&panel);
    mt_put(&title, MT_BOLD, " Findings ");
    mt_putf(&title, MT_DIM, "%zu of %zu ", grouped->current + 1, grouped->count);

    size_t current = mt_finding_groups_group_of(grouped, grouped->current);
    size_t before = (size_t)mt_clamp(panel.height - 4, 0, (int)current);
    mt_page page = {.box = {panel.y, panel.x, panel.height, panel.width - 1}};
    for (size_t i = current - before; i < grouped->groups.count && page.line < panel.height; i++)
        put_group(app, &page, &grouped->groups.items[i], i == current,
                  mt_clamp(panel.height - 1, 1, MOST_MESSAGE_LINES));
}

/* ---- The view. A group of one is a row like any finding; a larger one is a row that opens. */

typedef struct {
    mt_finding_group *group;
    size_t position; /* in the list of all groups */
    bool heading;
} item;

static size_t rows_of(const mt_finding_group *group)
{
    return group->open && group->count > 1 ? group->count + 1 : 1;
}

static size_t count(const mt_app *app)
{
    size_t rows = 0;
    for (size_t i = 0; i < app->display.grouped.groups.count; i++)
        rows += rows_of(&app->display.grouped.groups.items[i]);
    return rows;
}

static mt_cell cell(mt_app *app, size_t index, size_t column)
{
    const mt_finding_group *group = &app->display.grouped.groups.items[index];
    return column ? (mt_cell){(double)group->count} : (mt_cell){.text = group->rule->id};
}

/* Of the groups. */
static mt_sheet sheet_of(const mt_app *app)
{
    static const mt_column columns[] = {{"rule"}, {"count", 1, mt_whole_cell}, {0}};
    const mt_finding_groups *grouped = &app->display.grouped;
    return (mt_sheet){columns, grouped->groups.count, cell, app->states[MT_VIEW_FINDINGS], grouped->edition};
}

static mt_finding_group *group_at(mt_app *app, size_t place)
{
    return &app->display.grouped.groups.items[mt_sheet_item(app, sheet_of(app), place)];
}

/* Past the end, the last. There is at least one. */
static item item_at(mt_app *app, size_t row)
{
    mt_finding_group *group = group_at(app, 0);
    for (size_t next = 1; row >= rows_of(group) && next < app->display.grouped.groups.count; next++) {
        row -= rows_of(group);
        group = group_at(app, next);
    }
    row = row < rows_of(group) ? row : rows_of(group) - 1;
    return (item){group, group->first + (row ? row - 1 : 0), group->count > 1 && !row};
}

static const char *label(mt_app *app, size_t row)
{
    item at = item_at(app, row);
    const mt_finding *finding = app->display.grouped.list[at.position];
    return at.heading ? finding->rule->id
                      : mt_arena_printf(&app->work, "%s %s", finding->rule->id, finding->message);
}

static void put_row(mt_app *app, mt_pen pen, item at, mt_words places)
{
    const mt_finding *finding = app->display.grouped.list[at.position];
    mt_put_left(&pen, 1, MT_DIM, !at.heading ? "" : at.group->open ? "▾" : "▸");
    if (at.heading || at.group->count == 1) {
        mt_pen rule = mt_pen_column(&pen, RULE_WIDTH + 2);
        put_rule(&rule, finding);
    } else {
        pen.x += 4;
    }
    if (at.heading) {
        mt_putf(&pen, MT_BOLD, "%zu times  ", at.group->count);
        mt_put(&pen, MT_DIM, finding->rule->summary);
        return;
    }
    mt_put(&pen, MT_PLAIN,
           mt_shorten(&app->frame, place_of(app, finding), places.items, places.count, mt_pen_room(&pen)));
    pen.x += 2;
    if (mt_pen_room(&pen) >= READABLE)
        mt_put(&pen, MT_DIM, finding->message);
}

static void draw_explanation(mt_app *app, mt_box box, const mt_finding *finding)
{
    mt_page page = mt_pane_begin(box, finding->rule->id, app->detail_scroll);
    mt_page_line(&page);
    mt_page_wrap(&page, MT_PLAIN, 0, mt_printable(&app->frame, finding->message));
    if (finding->fix) {
        mt_putf(mt_page_line(&page), MT_ACCENT | MT_BOLD, "%s ", mt_app_key(app, MT_DO_FIX).chars);
        mt_page_wrap(&page, MT_ACCENT, 2, finding->fix);
    }
    mt_page_heading(&page, "Why it matters");
    mt_page_line(&page);
    mt_page_wrap(&page, MT_DIM, 0, finding->rule->help ? finding->rule->help : finding->rule->summary);
    mt_pane_end(app, &page);
}

static void draw(mt_app *app, mt_box box)
{
    const mt_finding_groups *grouped = &app->display.grouped;
    const char *left_out = mt_arena_printf(&app->frame, "shows %zu note%s that sound models get too",
                                           grouped->left_out, mt_plural(grouped->left_out));
    if (!grouped->count) {
        const char *text = app->display.analysis.complete ? "Nothing was found."
                                                          : "Nothing so far; the check has not finished.";
        mt_draw_empty(app, box, text, MT_DO_TARGET, "checks against a narrower type");
    }
    mt_box side = grouped->count ? mt_split(&box, box.height / 2) : box;
    if (grouped->left_out) {
        mt_pen pen = mt_pen_at(mt_box_take_bottom(&box, 1), 0);
        mt_put_hint(app, &pen, MT_DO_ASIDES, left_out);
    }
    if (!grouped->count)
        return;
    mt_sheet_title(&box, sheet_of(app), "Findings");
    int rows = mt_list_fit(app, box, count(app));
    const mt_list *list = &app->lists[MT_VIEW_FINDINGS];
    mt_words places = {0};
    for (size_t row = list->top; row < list->top + (size_t)rows; row++)
        MT_PUSH(&app->frame, places, place_of(app, grouped->list[item_at(app, row).position]));
    for (int line = 0; line < rows; line++)
        put_row(app, mt_list_pen(app, line), item_at(app, list->top + (size_t)line), places);
    draw_explanation(app, side, grouped->list[item_at(app, list->cursor).position]);
}

static void enter(mt_app *app)
{
    mt_finding_groups *grouped = &app->display.grouped;
    size_t row = 0, current = mt_finding_groups_group_of(grouped, grouped->current);
    for (size_t i = 0; i < grouped->groups.count && mt_sheet_item(app, sheet_of(app), i) != current; i++)
        row += rows_of(group_at(app, i));
    app->lists[MT_VIEW_FINDINGS].cursor = row;
}

static bool act(mt_app *app, mt_action action)
{
    mt_finding_groups *grouped = &app->display.grouped;
    size_t *cursor = &app->lists[MT_VIEW_FINDINGS].cursor;
    if (action == MT_DO_ASIDES) {
        mt_display *display = &app->display;
        grouped->with_asides = display->outline.show_asides = !grouped->with_asides;
        mt_finding_groups_set(grouped, display->analysis.findings);
        mt_outline_set_findings(&display->outline, display->outline.findings);
        return true;
    }
    if (!grouped->count)
        return false;
    item at = item_at(app, *cursor);
    if (action == MT_DO_FOLD) {
        size_t above = at.heading || at.group->count == 1 ? 0 : at.position - at.group->first + 1;
        *cursor -= above < *cursor ? above : *cursor;
        at.group->open = false;
    } else if (at.heading && (action == MT_DO_OPEN || action == MT_DO_CHOOSE)) {
        at.group->open = action == MT_DO_OPEN || !at.group->open;
    } else if (action == MT_DO_CHOOSE) {
        mt_finding_groups_visit(grouped, at.position);
        mt_findings_go(app);
    } else {
        if (action == MT_DO_FIX || action == MT_DO_FIX_RULE || action == MT_DO_MENU)
            mt_finding_groups_visit(grouped, at.position);
        return mt_sheet_act(app, sheet_of(app), action);
    }
    return true;
}

const mt_view mt_findings_view = {
    .title = "Findings",
    .opener = MT_DO_FINDINGS,
    .context = MT_KEYS_FINDINGS,
    .hints = {MT_DO_CHOOSE, MT_DO_FIX, MT_DO_FIX_RULE, MT_DO_FIX_ALL, MT_DO_TARGET, MT_DO_SEARCH, MT_DO_CLOSE,
              MT_DO_HELP},
    .state_size = sizeof(mt_sorting),
    .release = mt_sheet_forget,
    .draw = draw,
    .enter = enter,
    .act = act,
    .count = count,
    .label = label,
};
