/* One line for each row of the outline: lanes, badge, number, name, operator, type, shape, weights, error. */
#include "core/graph/query.h"
#include "tui/views/graph.h"
#include "tui/views/graph_line.h"
#include "tui/views/model/quantisers.h"
#include "tui/views/widgets.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    ERROR_WIDTH = 7,
    PEAK_WIDTH = 7,
    FIT_WIDTH = 8,
    WEIGHT_WIDTH = 8,
    SHORT_FORMAT = 9,
    LEAST_NAME = 14,
    LONG_OPERATOR = 12
};

typedef struct {
    int number, name, op, type, shape, weight, format, error, peak, fit;
} columns;

static const char *type_name(mt_app *app, const mt_graph_line *text)
{
    return text->value ? mt_type_text(&app->frame, text->value->type) : "";
}

/* Takes up to `wanted` columns and a space out of *room, if at least `least` are there. */
static int allot(int *room, int least, int wanted)
{
    int width = wanted < *room - 1 ? wanted : *room - 1;
    if (wanted <= 0 || width < (least < wanted ? least : wanted))
        return 0;
    *room -= width + 1;
    return width;
}

static void widen(int *room, int *width, int wanted)
{
    int more = *width ? mt_clamp(wanted - *width, 0, *room > 0 ? *room : 0) : 0;
    *width += more;
    *room -= more;
}

static int indent_of(const mt_graph_line *text)
{
    return text->row.kind == MT_ROW_BODY ? 2 : 0;
}

static columns lay_out(mt_app *app, const mt_graph_line *lines, int count, int room)
{
    mt_graph_state *state = mt_graph_state_of(app);
    int type = 4, weight = 0;
    for (int i = 0; i < count; i++) {
        state->name_width =
            mt_clamp(indent_of(&lines[i]) + mt_text_width(lines[i].name), state->name_width, 100);
        state->op_width = mt_clamp(mt_text_width(lines[i].op), state->op_width, 24);
        state->shape_width = mt_clamp(mt_text_width(lines[i].shape), state->shape_width, 44);
        int was = lines[i].was ? 1 + (int)strlen(mt_dtype_name(lines[i].was)) : 0;
        if (lines[i].pair.node)
            state->mark_width =
                mt_clamp(1 + (int)strlen(mt_quant_format_name(&lines[i].pair)), state->mark_width, 12);
        if (lines[i].stored.node)
            state->format_width = mt_clamp(
                (int)strlen(mt_quant_label(&app->frame, &lines[i].stored, INT_MAX)), state->format_width, 24);
        type = mt_clamp(was + state->mark_width + mt_text_width(type_name(app, &lines[i])), type, 17);
    }
    const mt_census *census = &app->display.outline.index->census;
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++)
        if (census->by_dtype[dtype].weights)
            weight = mt_clamp((int)strlen(mt_dtype_name(dtype)), weight, 11);
    bool measured = mt_app_measurement(app) != NULL;
    columns widths = {.type = allot(&room, 1, type)};
    widths.name = allot(&room, 1, mt_clamp(state->name_width, 1, LEAST_NAME));
    widths.op = allot(&room, 4, mt_clamp(state->op_width, 1, 10));
    widths.error = allot(&room, ERROR_WIDTH, measured ? ERROR_WIDTH : 0);
    widths.number = allot(&room, 9, snprintf(NULL, 0, "%u", app->display.outline.index->count));
    widths.peak = allot(&room, PEAK_WIDTH, measured ? PEAK_WIDTH : 0);
    widths.format = allot(&room, 4, mt_clamp(state->format_width, 0, SHORT_FORMAT));
    widen(&room, &widths.name, mt_clamp(state->name_width, 1, 22));
    widths.shape = allot(&room, 8, mt_clamp(state->shape_width, 0, 14));
    widen(&room, &widths.op, mt_clamp(state->op_width, 1, 13));
    widths.fit = allot(&room, 1, 1);
    widen(&room, &widths.name, mt_clamp(state->name_width, 1, 32));
    widen(&room, &widths.shape, mt_clamp(state->shape_width, 0, 18));
    widen(&room, &widths.format, state->format_width > weight ? state->format_width : weight);
    if (weight && room > WEIGHT_WIDTH + (widths.format ? 0 : weight + 1)) {
        widths.weight = allot(&room, WEIGHT_WIDTH, WEIGHT_WIDTH);
        widths.format = widths.format ? widths.format : allot(&room, weight, weight);
    }
    if (widths.fit && room >= FIT_WIDTH - 1)
        widen(&room, &widths.fit, FIT_WIDTH);
    widen(&room, &widths.op, mt_clamp(state->op_width, 1, 18));
    widen(&room, &widths.shape, mt_clamp(state->shape_width, 0, 24));
    widen(&room, &widths.name, state->name_width);
    widen(&room, &widths.shape, state->shape_width);
    widen(&room, &widths.op, state->op_width);
    return widths;
}

static const char *node_glyph(const mt_graph_line *text, const mt_lane_row *lanes, bool selected)
{
    switch (text->row.kind) {
    case MT_ROW_BODY:
        return NULL;
    case MT_ROW_INPUT:
        return "◇";
    case MT_ROW_OUTPUT:
        return "◆";
    case MT_ROW_FOLD:
        return "■";
    default:
        return selected ? "◉" : lanes->reads ? "●" : "○";
    }
}

static void put_lanes(mt_app *app, mt_pen *pen, const mt_graph_line *text, uint32_t index, bool related)
{
    const mt_edge_lanes *lanes = &mt_graph_state_of(app)->lanes;
    const mt_lane_row *row = mt_lanes_row(lanes, index);
    uint32_t cursor = app->display.outline.cursor;
    mt_lane_cell cells[2 * MT_MOST_LANES];
    mt_lanes_draw(lanes, index, cursor, node_glyph(text, row, index == cursor), cells);
    for (unsigned i = 0; i + 1 < 2 * lanes->width; i++) {
        bool is_node = i == 2u * row->lane && text->row.kind != MT_ROW_BODY;
        mt_style style =
            is_node && !isnan(text->error) ? mt_error_style(text->error) : mt_dtype_style(cells[i].dtype);
        mt_put(pen, style | (cells[i].lit ? MT_BOLD : 0), cells[i].glyph);
    }
    static const char *const far[] = {" ", "↑", "↓", "↕"};
    mt_put(pen, related ? MT_ACCENT | MT_BOLD : MT_DIM, far[row->far_input + 2 * row->far_reader]);
}

static mt_change change_of(const mt_graph_line *text)
{
    for (mt_change change = MT_ADDED; change <= MT_MODIFIED; change++)
        if (text->row.count && text->sum.changes[change] == text->row.count)
            return change;
    return text->sum.changes[MT_UNCHANGED] < text->row.count ? MT_MODIFIED
           : text->was                                       ? MT_RETYPED
                                                             : MT_UNCHANGED;
}

static void put_badge(mt_pen *pen, const mt_graph_line *text)
{
    mt_change change = change_of(text);
    mt_severity severity = mt_worst_severity(text->sum.findings);
    if (change)
        mt_put_left(pen, 1, mt_change_style(change) | MT_BOLD, mt_change_glyph(change));
    else
        mt_put_left(pen, 1, mt_severity_style(severity) | MT_BOLD,
                    text->sum.findings[severity] ? mt_severity_glyph(severity) : "");
}

/* In a preview the numbers stay those of the snapshot, which commands understand. */
static void put_number(mt_app *app, mt_pen *pen, int width, const mt_graph_line *text)
{
    const mt_outline *outline = &app->display.outline;
    const mt_index *index = outline->base ? outline->base : outline->index;
    mt_node_id first = mt_outline_first_node(outline, text->row);
    mt_put_right(pen, width, MT_DIM,
                 mt_index_has(index, first) ? mt_arena_printf(&app->frame, "%u", index->numbers[first]) : "");
}

/* Whether shortening only left parts out. */
static bool has_whole_parts(mt_arena *arena, const char *shortened, const char *name)
{
    char *rest = NULL;
    for (char *part = strtok_r(mt_arena_strdup(arena, shortened), "/", &rest); part;
         part = strtok_r(NULL, "/", &rest))
        if (strcmp(part, "…") != 0 && !strstr(name, part))
            return false;
    return true;
}

/* Exporters end a name with its operator, which has a column of its own: where room is short, that goes. */
static const char *fit_name(mt_arena *arena, const mt_graph_line *text, const char *const *names,
                            size_t count, int width)
{
    const char *name = mt_shorten(arena, text->name, names, count, width - indent_of(text));
    const char *last = strrchr(text->name, '/');
    if (name == text->name || !last || last == text->name ||
        (strlen(text->op) < LONG_OPERATOR && has_whole_parts(arena, name, text->name)) ||
        strncmp(last + 1, text->op, strlen(text->op)) != 0)
        return name;
    const char *number = last + 1 + strlen(text->op);
    if (*number && (*number != '_' || number[1 + strspn(number + 1, "0123456789")]))
        return name;
    const char *scope = mt_arena_strndup(arena, text->name, (size_t)(last + 1 - text->name));
    return mt_arena_printf(arena, "%s…%s",
                           mt_shorten(arena, scope, names, count, width - 1 - (int)strlen(number)), number);
}

/* The scope of a name is dim, so that its last part stands out. */
static void put_name(mt_app *app, mt_pen pen, const mt_graph_line *text, const char *name, bool related)
{
    mt_change change = change_of(text);
    mt_style style = change == MT_ADDED || change == MT_REMOVED ? mt_change_style(change) : MT_PLAIN;
    style |= related ? MT_BOLD : 0;
    if (*app->search.pattern && mt_search_in(text->name, app->search.pattern))
        style |= MT_UNDERLINED;
    if (text->row.kind == MT_ROW_BODY) {
        mt_put(&pen, MT_ACCENT, "▸ ");
        style = MT_ACCENT;
    }
    const char *cut = strstr(name, "/…");
    size_t scope = cut && (!cut[strlen("/…")] || cut[strlen("/…")] == '_') ? (size_t)(cut - name)
                   : *name                                                 ? strlen(name) - 1
                                                                           : 0;
    while (scope > 0 && name[scope - 1] != '/')
        scope--;
    mt_putf(&pen, MT_DIM | (style & MT_UNDERLINED), "%.*s", (int)scope, name);
    mt_put(&pen, style, name + scope);
}

/* A fold's errors and warnings. A pen that is off the screen measures them. */
static void put_counts(mt_pen *pen, const mt_graph_line *text)
{
    for (mt_severity severity = MT_ERROR; severity < MT_NOTE; severity++)
        if (text->sum.findings[severity]) {
            mt_putf(pen, mt_severity_style(severity), "%s%u", mt_severity_glyph(severity),
                    text->sum.findings[severity]);
            pen->x++;
        }
}

static int width_of_counts(const mt_graph_line *text)
{
    mt_pen pen = {.y = -1, .end = INT_MAX};
    put_counts(&pen, text);
    return pen.x - (pen.x > 0);
}

/* Where a fold has no room for them beside its type, they take the place of its number of nodes. */
static bool counts_come_first(const columns *widths, const mt_graph_line *text)
{
    return text->row.kind == MT_ROW_FOLD && width_of_counts(text) > widths->shape;
}

static void put_operator(mt_pen pen, const columns *widths, const mt_graph_line *text)
{
    if (counts_come_first(widths, text))
        put_counts(&pen, text);
    else
        mt_put(&pen, text->row.kind == MT_ROW_NODE ? MT_PLAIN : MT_DIM, text->op);
}

/* In the place of a type and a shape: how many of its nodes give each type, its findings,
 * and its bytes where those have no column. */
static void put_fold_sum(mt_pen pen, const columns *widths, const mt_graph_line *text)
{
    mt_row_sum sum = text->sum;
    mt_short_text bytes = mt_bytes_text(sum.weight_bytes);
    int count_width = counts_come_first(widths, text) ? 0 : width_of_counts(text);
    if (!widths->weight && sum.weight_bytes && mt_pen_room(&pen) >= 2 * WEIGHT_WIDTH + count_width) {
        mt_pen end = pen;
        pen.end = end.x = pen.end - (int)strlen(bytes.chars);
        mt_put(&end, MT_DIM, bytes.chars);
    }
    for (bool first = true;; first = false) {
        mt_dtype most = MT_UNKNOWN;
        for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++)
            most = sum.by_dtype[dtype] > sum.by_dtype[most] ? dtype : most;
        char part[40];
        snprintf(part, sizeof part, sum.by_dtype[most] == text->row.count || first ? "%s" : "%s:%u",
                 mt_dtype_name(most), sum.by_dtype[most]);
        if (!sum.by_dtype[most] || (!first && (int)strlen(part) + count_width >= mt_pen_room(&pen)))
            break;
        mt_put_left(&pen, (int)strlen(part), mt_dtype_style(most), part);
        sum.by_dtype[most] = 0;
    }
    if (count_width)
        put_counts(&pen, text);
}

static void put_type_and_shape(mt_app *app, mt_pen *pen, const columns *widths, const mt_graph_line *text)
{
    if (text->row.kind == MT_ROW_FOLD) {
        put_fold_sum(mt_pen_column(pen, widths->type + (widths->shape ? widths->shape + 1 : 0)), widths,
                     text);
        return;
    }
    mt_pen type = mt_pen_column(pen, widths->type), shape = mt_pen_column(pen, widths->shape);
    if (text->was)
        mt_putf(&type, MT_DIM, "%s→", mt_dtype_name(text->was));
    if (text->value)
        mt_put_type(&app->frame, &type, text->value->type);
    if (text->pair.node)
        mt_putf(&type, mt_dtype_style(text->pair.element), "≈%s", mt_quant_format_name(&text->pair));
    if (text->shapes_differ)
        mt_put(&shape, MT_DIM, text->shape);
    else if (text->value)
        mt_put(&shape, MT_DIM, mt_shorten_shape(&app->frame, mt_app_shape(app, text->value), widths->shape));
}

static void put_measured(mt_app *app, mt_pen *pen, const columns *widths, const mt_graph_line *text)
{
    static const char *const signs[MT_PROOF_COUNT] = {"", "✓", "~", "?", "!"};
    mt_put_right(pen, widths->error, mt_error_style(text->error),
                 isnan(text->error) ? "" : mt_brief_text(text->error).chars);
    mt_put_right(pen, widths->peak, text->has_nan || isinf(text->peak) ? MT_BAD : MT_DIM,
                 text->has_nan                                                           ? "NaN"
                 : text->has_mask && text->row.kind != MT_ROW_FOLD && !isinf(text->peak) ? "mask"
                 : isnan(text->peak)                                                     ? ""
                                     : mt_brief_text(text->peak).chars);
    /* Before a measurement the column has no head, so it says only what is known, and in full. */
    bool has_head = mt_app_measurement(app);
    const char *fit = widths->fit < FIT_WIDTH ? signs[text->fit]
                      : has_head              ? mt_proof_name(text->fit)
                                              : "fits f16";
    mt_put_left(pen, widths->fit, mt_proof_style(text->fit),
                has_head || text->fit == MT_PROOF_PROVED ? fit : "");
}

static void put_weight(mt_app *app, mt_pen *pen, const columns *widths, const mt_graph_line *text)
{
    const mt_tensor *tensor = text->weight ? text->weight->tensor : NULL;
    uint64_t bytes = tensor                          ? mt_tensor_bytes(tensor)
                     : text->row.kind == MT_ROW_FOLD ? text->sum.weight_bytes
                                                     : 0;
    if (tensor && tensor->count == 1 && mt_tensor_readable(tensor) && !text->stored.node)
        mt_put_right(pen, widths->weight, MT_DIM, mt_brief_text(mt_tensor_at(tensor, 0)).chars);
    else
        mt_put_right(pen, widths->weight, MT_DIM, tensor || bytes ? mt_bytes_text(bytes).chars : "");
    if (text->stored.node)
        mt_put_left(pen, widths->format, mt_dtype_style(text->stored.element),
                    mt_quant_label(&app->frame, &text->stored, widths->format));
    else if (tensor && widths->weight)
        mt_put_left(pen, widths->format, mt_dtype_style(tensor->dtype), mt_dtype_name(tensor->dtype));
}

/* Whether `producer` gives something that `reader` reads. */
static bool feeds(const mt_outline *outline, const mt_graph_line *producer, uint32_t producer_row,
                  mt_row reader)
{
    const mt_graph *graph = outline->index->graph;
    const mt_node *node = reader.kind == MT_ROW_NODE ? mt_graph_node(graph, reader.id) : NULL;
    for (size_t slot = 0; node && slot < node->input_count; slot++) {
        const mt_value *input = mt_outline_source(outline, mt_node_input(graph, node, slot));
        if (input &&
            (input == producer->value || mt_outline_row_of(outline, input->producer) == producer_row))
            return true;
    }
    return reader.kind == MT_ROW_OUTPUT && producer->value && producer->value->id == reader.id;
}

/* Gives each cell of the bar that has one of these nodes the style of the worst. */
static void mark_bar(const mt_outline *outline, mt_id_list nodes, mt_style *cells, uint64_t height)
{
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_badge *badge = &outline->badges[nodes.items[i]];
        uint64_t row = mt_outline_row_of(outline, nodes.items[i]);
        if (row == MT_NO_ROW)
            continue;
        mt_style *cell = &cells[((row + 1) * height - 1) / outline->row_count];
        if (badge->findings[MT_ERROR])
            *cell = MT_BAD;
        else if (badge->findings[MT_WARNING] && *cell != MT_BAD)
            *cell = MT_RISKY;
        else if (badge->change && *cell == MT_DIM)
            *cell = MT_ACCENT;
    }
}

/* The bar at the right edge: where the window is, and where the findings or the changes are. */
static void draw_scrollbar(mt_app *app, mt_box box)
{
    const mt_outline *outline = &app->display.outline;
    uint64_t rows = outline->row_count, height = (uint64_t)box.height, top = app->lists[MT_VIEW_GRAPH].top;
    if (rows <= height)
        return;
    mt_style *cells = MT_NEW_ARRAY(&app->frame, mt_style, (size_t)height);
    for (uint64_t at = 0; at < height; at++)
        cells[at] = MT_DIM;
    mark_bar(outline, outline->with_findings, cells, height);
    mark_bar(outline, outline->with_changes, cells, height);
    box.x += box.width - 1;
    for (uint64_t at = 0; at < height; at++) {
        bool in_window = (at + 1) * rows / height > top && at * rows / height < top + height;
        mt_pen pen = mt_pen_at(box, (int)at);
        pen.end = pen.x + 1;
        mt_put(&pen, cells[at], in_window ? "▌" : cells[at] != MT_DIM ? "·" : " ");
    }
}

static void put_heads(mt_pen pen, const columns *widths)
{
    int skipped[] = {widths->number, widths->name, widths->op, widths->type};
    for (size_t i = 0; i < MT_COUNT(skipped); i++)
        mt_pen_column(&pen, skipped[i]);
    mt_pen_column(&pen, widths->shape);
    mt_put_right(&pen, widths->error, MT_DIM | MT_UNDERLINED, "error");
    mt_put_right(&pen, widths->peak, MT_DIM | MT_UNDERLINED, "peak");
    mt_put_left(&pen, widths->fit, MT_DIM | MT_UNDERLINED, widths->fit < FIT_WIDTH ? "" : "in f16");
}

void mt_graph_rows_draw(mt_app *app, mt_box box)
{
    mt_graph_state *state = mt_graph_state_of(app);
    const mt_outline *outline = &app->display.outline;
    mt_list *list = &app->lists[MT_VIEW_GRAPH];
    mt_pen heads = mt_pen_at(mt_box_take_top(&box, mt_app_measurement(app) ? 1 : 0), 0);
    list->cursor = outline->cursor;
    int count = mt_list_fit(app, (mt_box){box.y, box.x, box.height, box.width - 1}, outline->row_count);
    if (!count) {
        mt_pen pen = mt_pen_at(box, 0);
        mt_put(&pen, MT_DIM,
               outline->filter.count ? " No node here meets the filter; Esc drops it."
                                     : " This graph is empty.");
        return;
    }
    uint32_t top = (uint32_t)list->top;
    mt_lanes_cover(&state->lanes, outline, top, (uint32_t)count,
                   (unsigned)mt_clamp(box.width / 14, 2, MT_MOST_LANES));
    mt_graph_line *lines = MT_NEW_ARRAY(&app->frame, mt_graph_line, (size_t)count);
    const char **names = MT_NEW_ARRAY(&app->frame, const char *, (size_t)count);
    for (int i = 0; i < count; i++) {
        lines[i] = mt_graph_line_at(app, top + (uint32_t)i);
        names[i] = lines[i].name;
    }
    int gutter = 2 + 2 * (int)state->lanes.width + 2;
    columns widths = lay_out(app, lines, count, box.width - gutter - 1);
    heads.x += gutter;
    put_heads(heads, &widths);

    const mt_graph_line *chosen = &lines[outline->cursor - top];
    for (int i = 0; i < count; i++) {
        const mt_graph_line *text = &lines[i];
        uint32_t index = top + (uint32_t)i;
        bool related = text == chosen || feeds(outline, text, index, chosen->row) ||
                       feeds(outline, chosen, outline->cursor, text->row);
        mt_pen pen = mt_list_pen(app, i);
        mt_put(&pen, MT_ACCENT | MT_BOLD, text->sum.marked ? "*" : " ");
        put_lanes(app, &pen, text, index, related);
        put_badge(&pen, text);
        put_number(app, &pen, widths.number, text);

        put_name(app, mt_pen_column(&pen, widths.name), text,
                 fit_name(&app->frame, text, names, (size_t)count, widths.name), related);
        put_operator(mt_pen_column(&pen, widths.op), &widths, text);
        put_type_and_shape(app, &pen, &widths, text);
        put_measured(app, &pen, &widths, text);
        put_weight(app, &pen, &widths, text);
    }
    draw_scrollbar(app, box);
}
