/* The pieces that several views are made of. */
#include "tui/views/widgets.h"
#include "core/graph/query.h"
#include "tui/views/model/peaks.h"
#include "tui/views/part.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SIDE_BY_SIDE_FROM = 110, SCROLL_MARGIN = 5 };

mt_box mt_split(mt_box *box, int stacked_height)
{
    if (box->width < SIDE_BY_SIDE_FROM)
        return mt_box_take_bottom(box, mt_clamp(stacked_height, 0, box->height / 2));
    mt_box side = *box;
    side.width = mt_clamp(box->width * 36 / 100, 42, 72);
    box->width -= side.width + 1;
    side.x = box->x + box->width + 1;
    for (int line = 0; line < box->height; line++) {
        mt_pen pen = mt_pen_at((mt_box){box->y, side.x - 1, box->height, 1}, line);
        mt_put(&pen, MT_LINE, line ? "│" : "┬");
    }
    return side;
}

mt_page mt_pane_begin(mt_box box, const char *title, int scroll)
{
    mt_box_title(&box, title);
    return (mt_page){.box = {box.y, box.x + 1, box.height, box.width - 2}, .scroll = scroll};
}

static void end_page(const mt_app *app, const mt_page *page, int *scroll, mt_action down)
{
    *scroll = mt_clamp(page->line - page->box.height, 0, *scroll);
    int below = page->line - page->scroll - page->box.height;
    if (below <= 0 || page->box.height <= 0)
        return;
    char text[80];
    snprintf(text, sizeof text, " %s ↓ %d more ", mt_app_key(app, down).chars, below);
    mt_pen pen = {page->box.y - 1, page->box.x + page->box.width - mt_text_width(text),
                  page->box.x + page->box.width};
    if (pen.x > page->box.x)
        mt_put(&pen, MT_DIM, text);
}

void mt_pane_end(mt_app *app, const mt_page *page)
{
    end_page(app, page, &app->detail_scroll, MT_DO_DETAIL_DOWN);
    app->overscrolled |= app->detail_scroll != page->scroll;
}

mt_page mt_view_page(mt_app *app, mt_box box, const char *title)
{
    mt_page page = mt_pane_begin(box, title, (int)app->lists[app->view].top);
    app->lists[app->view].box = page.box;
    return page;
}

void mt_view_page_end(mt_app *app, const mt_page *page)
{
    int scroll = page->scroll;
    end_page(app, page, &scroll, MT_DO_DOWN);
    app->lists[app->view].top = (size_t)scroll;
    app->overscrolled |= scroll != page->scroll;
}

int mt_list_fit(mt_app *app, mt_box box, size_t count)
{
    mt_list *list = &app->lists[app->view];
    list->box = box;
    if (list->cursor >= count)
        list->cursor = count ? count - 1 : 0;
    if (box.height <= 0)
        return 0;
    size_t height = (size_t)box.height, margin = (size_t)mt_clamp((box.height - 1) / 3, 0, SCROLL_MARGIN);
    if (list->cursor + 1 < list->top || list->cursor > list->top + height) /* after a jump, show both sides */
        list->top = list->cursor > height / 2 ? list->cursor - height / 2 : 0;
    else if (list->cursor < list->top + margin)
        list->top = list->cursor > margin ? list->cursor - margin : 0;
    else if (list->cursor + margin >= list->top + height)
        list->top = list->cursor + margin + 1 - height;
    if (list->top + height > count)
        list->top = count > height ? count - height : 0;
    return (int)(count - list->top < height ? count - list->top : height);
}

mt_pen mt_list_pen(const mt_app *app, int line)
{
    const mt_list *list = &app->lists[app->view];
    bool selected = list->top + (size_t)line == list->cursor;
    mt_pen pen = mt_pen_row(list->box, line, selected);
    mt_put(&pen, MT_ACCENT | MT_BOLD, selected ? "›" : " ");
    return pen;
}

void mt_put_hint(const mt_app *app, mt_pen *pen, mt_action action, const char *hint)
{
    mt_key key = mt_keymap_key(&app->keymap, action);
    mt_short_text name = mt_key_name(key);
    if (!key || mt_text_width(name.chars) + mt_text_width(hint) + 2 > mt_pen_room(pen))
        return;
    mt_putf(pen, MT_ACCENT | MT_BOLD, " %s", name.chars);
    mt_putf(pen, MT_DIM, " %s", hint);
    pen->x++;
}

void mt_put_choices(mt_pen *pen, const char *const *titles, size_t count, size_t chosen)
{
    for (size_t i = 0; i < count; i++) {
        if (!titles[i])
            continue;
        mt_put(pen, MT_DIM, " ");
        mt_put(pen, i == chosen ? MT_ACCENT | MT_BOLD | MT_UNDERLINED : MT_DIM, titles[i]);
    }
    mt_put(pen, MT_DIM, " ");
}

void mt_put_type(mt_arena *arena, mt_pen *pen, const mt_type *type)
{
    mt_put(pen, mt_dtype_style(mt_type_leaf(type)), mt_type_text(arena, type));
}

void mt_put_bar(mt_pen *pen, int width, mt_style style, double share)
{
    int full = share > 0 ? mt_clamp((int)lround(fmin(share, 1) * width), 1, width) : 0;
    mt_pen bar = mt_pen_column(pen, width);
    mt_put_repeated(&bar, style, "▇", full);
    mt_put_repeated(&bar, MT_LINE, "·", width - full);
}

static void put_change(mt_page *page, const char *label, const char *before, const char *after,
                       mt_style style)
{
    bool same = strcmp(before, after) == 0;
    int width = (int)(strlen(label) + strlen(before) + 1 +
                      (same ? 0 : 2 + (size_t)mt_text_width(mt_arrow()) + strlen(after)));
    if (width > mt_pen_room(&page->pen) && page->pen.x > page->box.x)
        mt_page_line(page);
    mt_putf(&page->pen, MT_DIM, "%s ", label);
    mt_put(&page->pen, MT_PLAIN, before);
    if (!same)
        mt_putf(&page->pen, style | MT_BOLD, " %s %s", mt_arrow(), after);
    page->pen.x += 3;
}

static mt_short_text count_text(uint64_t count)
{
    mt_short_text text;
    snprintf(text.chars, sizeof text.chars, "%" PRIu64, count);
    return text;
}

void mt_put_count_change(mt_page *page, const char *label, uint64_t before, uint64_t after, mt_style style)
{
    put_change(page, label, count_text(before).chars, count_text(after).chars, style);
}

void mt_put_census_change(mt_page *page, const mt_census *before, const mt_census *after)
{
    mt_put_count_change(page, "nodes", before->nodes, after->nodes, MT_PLAIN);
    mt_put_count_change(page, "Casts", before->casts, after->casts, MT_PLAIN);
    put_change(page, "weights", mt_bytes_text(before->weight_bytes).chars,
               mt_bytes_text(after->weight_bytes).chars, MT_PLAIN);
}

mt_short_text mt_percent_text(double share)
{
    mt_short_text text;
    if (share > 0 && share < 0.001)
        snprintf(text.chars, sizeof text.chars, "<0.1%%");
    else if (share > 0.999 && share < 1)
        snprintf(text.chars, sizeof text.chars, ">99%%");
    else
        snprintf(text.chars, sizeof text.chars, "%.*f%%",
                 share > 0 && (share < 0.1 || (share > 0.99 && share < 1)), 100 * share);
    return text;
}

mt_short_text mt_brief_text(double number)
{
    mt_short_text text;
    double size = fabs(number);
    if (!isfinite(number) || number == 0 || (size >= 0.01 && size < 999.5)) {
        snprintf(text.chars, sizeof text.chars, "%.*g", size < 1 ? 2 : 3, number);
    } else if (size >= 999.5 && size < 99999.5) {
        snprintf(text.chars, sizeof text.chars, "%.0f", number);
    } else {
        int exponent = (int)floor(log10(size * 1.005));
        snprintf(text.chars, sizeof text.chars, "%.1fe%d", number / pow(10, exponent), exponent);
    }
    return text;
}

mt_short_text mt_error_cell(double error)
{
    return isnan(error) ? (mt_short_text){"-"} : mt_brief_text(error);
}

mt_style mt_error_style(double error)
{
    return isnan(error) ? MT_DIM : error > MT_BAD_ERROR ? MT_BAD : error > 0.01 ? MT_RISKY : MT_GOOD;
}

const char *mt_without_apply(const char *line)
{
    static const char apply[] = "apply ";
    return strncmp(line, apply, strlen(apply)) == 0 ? line + strlen(apply) : line;
}

mt_severity mt_worst_severity(const uint32_t counts[MT_NOTE + 1])
{
    return counts[MT_ERROR] ? MT_ERROR : counts[MT_WARNING] ? MT_WARNING : MT_NOTE;
}

const char *mt_place_name(const mt_graph *graph, mt_node_id node_id, mt_value_id value_id)
{
    const mt_node *node = mt_graph_node(graph, node_id);
    const mt_value *value = mt_graph_value(graph, value_id);
    if (value && (!node || value->tensor))
        return value->name;
    if (!node)
        return "the model";
    return *mt_display_name(graph, node) ? mt_display_name(graph, node) : node->op;
}

const mt_measurement *mt_app_measurement(const mt_app *app)
{
    const mt_entered *entered = mt_part_entered(app);
    return entered ? entered->measurement : mt_whole_measurement(app);
}

const mt_measured *mt_app_measured(const mt_app *app, const mt_value *value)
{
    return mt_measured_of(mt_app_measurement(app), value);
}

const mt_bound_table *mt_app_bounds(const mt_app *app)
{
    return app->display.result ? app->display.forecast.bounds : app->display.analysis.bounds;
}

mt_proof mt_app_proof(const mt_app *app, const mt_value *value)
{
    const mt_bound_table *table = mt_app_bounds(app);
    return table && value ? mt_proof_of(table, value->id, mt_app_measured(app, value)) : MT_PROOF_NONE;
}

mt_style mt_proof_style(mt_proof fit)
{
    return fit == MT_PROOF_PROVED  ? MT_GOOD
           : fit == MT_PROOF_FAILS ? MT_BAD
           : fit == MT_PROOF_SEEN  ? MT_PLAIN
                                   : MT_DIM;
}

const mt_type *mt_app_shape(const mt_app *app, const mt_value *value)
{
    const mt_measured *measured = mt_app_measured(app, value);
    const mt_type *type = value->type;
    if (!measured || !measured->shape || (type && type->kind != MT_TENSOR))
        return type;
    return isnan(mt_value_elements(value)) ? measured->shape : type;
}

mt_style mt_change_style(mt_change change)
{
    return change == MT_ADDED ? MT_GOOD : change == MT_REMOVED ? MT_BAD : MT_ACCENT;
}

const char *mt_change_glyph(mt_change change)
{
    return change == MT_ADDED ? "+" : change == MT_REMOVED ? "-" : "~";
}

void mt_draw_empty(mt_app *app, mt_box box, const char *text, mt_action action, const char *hint)
{
    mt_page page = mt_pane_begin(box, mt_views[app->view]->title, 0);
    mt_page_line(&page);
    mt_page_line(&page)->x++;
    mt_page_wrap(&page, MT_PLAIN, 1, text);
    mt_page_line(&page);
    mt_put_hint(app, mt_page_line(&page), action, hint);
}
