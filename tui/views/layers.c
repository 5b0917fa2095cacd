/* Repeated layers as a table: a row for each layer, a column for each module in it, and one figure in each
 * cell. */
#include "core/graph/query.h"
#include "tui/views/actions.h"
#include "tui/views/model/layer_table.h"
#include "tui/views/model/quantisers.h"
#include "tui/views/model/sorting.h"
#include "tui/views/terminal.h"
#include "tui/views/widgets.h"

#include <math.h>
#include <string.h>

enum { NUMBER_WIDTH = 4, LEAST_CELL = 4, MOST_CELL = 10, HEAD_LINES = 2, FOOT_LINES = 2 };

static const char *const figure_names[MT_FIGURE_COUNT] = {"error", "peak", "headroom", "format"};

typedef struct {
    mt_layer_table table;
    mt_figure figure;
    size_t column, first_column;

    mt_layer_question asked; /* what `lead` answers */
    size_t asked_after;      /* so many measurements */
    bool has_asked;
    mt_layer_lead lead;

    mt_sorting sorting; /* of the layers of one stack */
    uint32_t sorted_stack;
} layers_state;

static layers_state *state_of(const mt_app *app)
{
    return app->states[MT_VIEW_LAYERS];
}

static void forget(void *memory)
{
    layers_state *state = memory;
    mt_layer_table_free(&state->table);
    mt_sorting_forget(&state->sorting);
    state->sorting = (mt_sorting){0};
    state->has_asked = false;
}

static size_t count(const mt_app *app)
{
    return state_of(app)->table.layers.count;
}

static bool is_sorting(const layers_state *state)
{
    return state->sorting.column && (!state->sorting.keys || state->sorting.filled < state->sorting.count);
}

static size_t layer_at(layers_state *state, size_t row)
{
    if ((!state->sorting.column && !state->sorting.reversed) || is_sorting(state))
        return row;
    const mt_stack *stack = &state->table.stacks.items[state->sorted_stack];
    if (row < stack->first || row - stack->first >= stack->count)
        return row;
    size_t place = row - stack->first;
    return stack->first +
           (state->sorting.column ? mt_sorting_item(&state->sorting, place) : stack->count - 1 - place);
}

static void read_more_keys(layers_state *state)
{
    mt_sorting *sorting = &state->sorting;
    const mt_stack *stack = &state->table.stacks.items[state->sorted_stack];
    if (!sorting->keys)
        mt_sorting_begin(sorting, stack->count);
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    for (size_t read = 0; sorting->filled < stack->count && read < MT_LAYER_TURN / 2; sorting->filled++) {
        size_t layer = stack->first + sorting->filled;
        mt_layer_cell cell = mt_layer_cells(arena, &state->table, layer, &state->asked)[sorting->column - 1];
        sorting->keys[sorting->filled].number = cell.node && cell.rank >= 0 ? cell.rank : NAN;
        read += state->table.layers.items[layer].count;
    }
    mt_scratch_close(&scratch);
}

/* Brings the table up to date, in turns if it is large. A new question moves the cursor to where its answer
 * begins, unless the rows are sorted. */
static layers_state *prepare(mt_app *app)
{
    layers_state *state = state_of(app);
    if (!state->table.outline)
        mt_layer_table_make(&state->table, &app->display.outline);
    const mt_measurement *measurement = mt_app_measurement(app);
    mt_layer_question question = {measurement ? state->figure : MT_SHOW_FORMAT, measurement,
                                  app->session->target};
    if (!state->has_asked || state->asked.figure != question.figure ||
        state->asked.measurement != measurement || state->asked.target != question.target ||
        state->asked_after != app->session->measurements) {
        state->asked = question;
        state->asked_after = app->session->measurements;
        state->has_asked = true;
        state->lead = (mt_layer_lead){0};
        mt_sorting_forget(&state->sorting);
    }
    if (!state->lead.is_found) {
        mt_layer_seek_lead(&state->table, &question, &state->lead);
        if (state->lead.is_found && state->lead.cell.node && !state->sorting.column &&
            !state->sorting.reversed) {
            app->lists[MT_VIEW_LAYERS].cursor = state->lead.layer;
            state->column = mt_layer_column_of(&state->table, state->lead.layer, state->lead.cell.node);
        }
    }
    if (state->lead.is_found && is_sorting(state))
        read_more_keys(state);
    if (!state->lead.is_found || is_sorting(state))
        mt_terminal_wake();
    return state;
}

/* The first sort is by the cursor's column. Past either end comes the usual order. */
static void sort(mt_app *app, mt_action action)
{
    layers_state *state = state_of(app);
    size_t row = app->lists[MT_VIEW_LAYERS].cursor;
    if (row >= count(app))
        return;
    uint32_t stack = state->table.layers.items[row].stack;
    size_t column = stack == state->sorted_stack ? state->sorting.column : 0;
    bool reversed = action == MT_DO_REVERSE && !(stack == state->sorted_stack && state->sorting.reversed);
    if (action != MT_DO_REVERSE)
        column = column != state->column + 1  ? state->column + 1
                 : action == MT_DO_SORT_RIGHT ? column + 1
                                              : column - 1;
    column = column <= mt_layer_columns(&state->table, row).count ? column : 0;
    mt_sorting_forget(&state->sorting);
    state->sorting = (mt_sorting){.column = column, .reversed = reversed};
    state->sorted_stack = stack;
    state->column = column ? column - 1 : state->column;
    mt_app_select(app, state->table.stacks.items[stack].first);
    if (!column)
        mt_app_say(app, MT_DIM, "In the usual order%s.", reversed ? ", reversed" : "");
}

static const char *label(mt_app *app, size_t row)
{
    layers_state *state = state_of(app);
    return app->display.outline.indexes.groups.items[state->table.layers.items[layer_at(state, row)].group]
        .path;
}

/* ---- Cells */

/* In four columns if need be, where the exponent allows. */
static const char *number_text(mt_arena *arena, double number, int width)
{
    const char *text = mt_arena_strdup(arena, mt_error_cell(number).chars);
    if ((int)strlen(text) <= width)
        return text;
    if (number >= 1000 && number < 999500)
        return mt_arena_printf(arena, number < 9950 ? "%.1fk" : "%.0fk", number / 1000);
    if (number >= 0.01 && number < 1)
        return mt_arena_printf(arena, "%.2f", number);
    int exponent = (int)floor(log10(number / 0.95));
    return exponent < -9 ? "≈0"
                         : mt_arena_printf(arena, "%.0fe%d", fmax(number / pow(10, exponent), 1), exponent);
}

static const char *format_text(mt_app *app, mt_layer_cell cell, int width)
{
    const mt_graph *graph = app->display.outline.index->graph;
    const mt_node *node = mt_graph_node(graph, cell.node);
    mt_quant quant;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (mt_weight_behind(graph, node, slot, &quant) && quant.node)
            return mt_quant_label(&app->frame, &quant, width);
    const char *name = mt_dtype_name(cell.dtype);
    bool is_rounded = mt_after_pair(graph, mt_node_output(graph, node, 0), &quant);
    return is_rounded && (int)strlen(name) < width ? mt_arena_printf(&app->frame, "≈%s", name) : name;
}

static const char *cell_text(mt_app *app, mt_layer_cell cell, int width)
{
    if (!cell.node)
        return "";
    return state_of(app)->asked.figure == MT_SHOW_FORMAT ? format_text(app, cell, width)
                                                         : number_text(&app->frame, cell.figure, width);
}

/* What is in order is dim, so that the rest stands out without colour too. A peak is no verdict. */
static mt_style cell_style(const layers_state *state, mt_layer_cell cell)
{
    switch (state->asked.figure) {
    case MT_SHOW_ERROR:
        return cell.figure > MT_BAD_ERROR ? MT_BAD | MT_BOLD : mt_error_style(cell.figure);
    case MT_SHOW_PEAK:
        return isinf(cell.figure)                            ? MT_BAD | MT_BOLD
               : cell.figure >= state->lead.cell.figure / 4  ? MT_ACCENT | MT_BOLD
               : cell.figure >= state->lead.cell.figure / 32 ? MT_PLAIN
                                                             : MT_DIM;
    case MT_SHOW_HEADROOM:
        return cell.figure <= 1                  ? MT_BAD | MT_BOLD
               : cell.figure < MT_SCANT_HEADROOM ? MT_RISKY | MT_BOLD
               : isnan(cell.figure)              ? MT_DIM
                                                 : MT_GOOD;
    default:
        return mt_dtype_style(cell.dtype);
    }
}

/* ---- The table */

typedef struct {
    int width;
    size_t first, end; /* of the columns in sight */
} grid;

static grid grid_of(size_t columns, size_t first, int room)
{
    room -= NUMBER_WIDTH + 2;
    int width = mt_clamp(room / (int)(columns ? columns : 1) - 1, LEAST_CELL, MOST_CELL);
    size_t fitting = (size_t)mt_clamp(room / (width + 1), 1, room > 1 ? room : 1);
    first = first + fitting <= columns ? first : columns > fitting ? columns - fitting : 0;
    return (grid){width, first, first + fitting < columns ? first + fitting : columns};
}

static grid scroll_to_column(layers_state *state, size_t columns, int room)
{
    state->column = state->column < columns ? state->column : columns - (columns > 0);
    grid shown =
        grid_of(columns, state->first_column < state->column ? state->first_column : state->column, room);
    if (state->column >= shown.end && columns)
        shown = grid_of(columns, shown.first + state->column + 1 - shown.end, room);
    state->first_column = shown.first;
    return shown;
}

/* Whether the part of `name` from `start` to its end is also the end of another column's. */
static bool is_shared_end(mt_words columns, const char *name, const char *start)
{
    for (size_t i = 0; i < columns.count; i++) {
        const char *slash = strrchr(columns.items[i], '/');
        if (columns.items[i] != name && strcmp(slash ? slash + 1 : columns.items[i], start) == 0)
            return true;
    }
    return false;
}

/* A word's start, and any number at its end. */
static const char *clipped(mt_arena *arena, const char *word, size_t length, int width)
{
    const char *whole = mt_arena_strndup(arena, word, length), *number = whole + length;
    while (number > whole && number + 2 > whole + length && strchr("0123456789", number[-1]))
        number--;
    if (mt_text_width(whole) <= width)
        return whole;
    return mt_arena_printf(arena, "%.*s%s", (int)mt_text_fit(whole, width - (int)strlen(number)), whole,
                           number);
}

/* The end of a column's name in two words: "down" over "proj". */
static void put_head(mt_arena *arena, mt_pen *pens, mt_words columns, size_t column, int width,
                     mt_style style)
{
    const char *name = columns.items[column], *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;
    const char *upper = last, *lower = last;
    size_t length = 0;
    if (slash && (is_shared_end(columns, name, last) || strlen(last) < 2)) {
        for (upper = slash; upper > name && upper[-1] != '/';)
            upper--;
        length = (size_t)(slash - upper);
    } else if (mt_text_width(last) > width) {
        const char *cut = strrchr(last, '_');
        length = cut && cut > last && cut[1] ? (size_t)(cut - last) : mt_text_fit(last, width);
        lower = last + length + (last[length] == '_');
    }
    mt_put_right(&pens[0], width, style, clipped(arena, upper, length, width));
    mt_put_right(&pens[1], width, style | MT_UNDERLINED, clipped(arena, lower, strlen(lower), width));
}

static void put_heads(mt_app *app, mt_box box, mt_words columns, grid shown)
{
    mt_pen pens[HEAD_LINES] = {mt_pen_at(box, 0), mt_pen_at(box, 1)};
    pens[0].x++;
    pens[1].x++;
    mt_put_right(&pens[0], NUMBER_WIDTH, MT_DIM, shown.first ? "←" : "");
    mt_put_right(&pens[1], NUMBER_WIDTH, MT_DIM, "");
    for (size_t column = shown.first; column < shown.end; column++)
        put_head(&app->frame, pens, columns, column, shown.width,
                 column == state_of(app)->column ? MT_ACCENT | MT_BOLD : MT_DIM);
    pens[0].x--;
    mt_put(&pens[0], MT_DIM, shown.end < columns.count ? "→" : "");
}

static void put_layer(mt_app *app, mt_pen pen, size_t row, grid shown)
{
    layers_state *state = state_of(app);
    const mt_layer_cell *cells =
        mt_layer_cells(&app->frame, &state->table, layer_at(state, row), &state->asked);
    mt_put_right(&pen, NUMBER_WIDTH, MT_BOLD,
                 mt_layer_number(&app->frame, &state->table, layer_at(state, row)));
    for (size_t column = shown.first; column < shown.end; column++) {
        bool chosen = pen.selected && column == state->column;
        const char *text = cell_text(app, cells[column], shown.width);
        int start = pen.x + mt_clamp(shown.width - mt_text_width(text), 0, shown.width);
        mt_pen sign = {pen.y, start - 1, start < pen.end ? start : pen.end, pen.selected};
        mt_put_right(&pen, shown.width, cell_style(state, cells[column]) | (chosen ? MT_UNDERLINED : 0),
                     text);
        mt_put(&sign, MT_ACCENT | MT_BOLD, chosen ? "›" : "");
    }
}

/* Another stack has other columns, so it is only named until the cursor enters it. */
static void put_other_layer(mt_app *app, mt_pen pen, size_t row)
{
    layers_state *state = state_of(app);
    const mt_layer_cell *cells =
        mt_layer_cells(&app->frame, &state->table, layer_at(state, row), &state->asked);
    size_t columns = mt_layer_columns(&state->table, row).count;
    mt_put_right(&pen, NUMBER_WIDTH, MT_DIM,
                 mt_layer_number(&app->frame, &state->table, layer_at(state, row)));
    int width = mt_pen_room(&pen) / 2;
    mt_put_left(&pen, width, MT_DIM, mt_shorten(&app->frame, label(app, row), NULL, 0, width));
    mt_layer_cell worst = {.rank = -1};
    for (size_t column = 0; column < columns; column++)
        worst = cells[column].node && cells[column].rank > worst.rank ? cells[column] : worst;
    mt_put(&pen, cell_style(state, worst), cell_text(app, worst, MOST_CELL));
}

static mt_layer_cell selected_cell(mt_app *app, mt_arena *arena)
{
    layers_state *state = state_of(app);
    size_t row = app->lists[MT_VIEW_LAYERS].cursor;
    if (row >= count(app) || state->column >= mt_layer_columns(&state->table, row).count)
        return (mt_layer_cell){0};
    return mt_layer_cells(arena, &state->table, layer_at(state, row), &state->asked)[state->column];
}

static void put_node(mt_app *app, mt_pen pen, const char *role, mt_layer_cell cell)
{
    const layers_state *state = state_of(app);
    const mt_graph *graph = app->display.outline.index->graph;
    mt_putf(&pen, MT_DIM, " %s ", role);
    mt_put(&pen, cell_style(state, cell), cell_text(app, cell, mt_pen_room(&pen)));
    if (state->asked.figure == MT_SHOW_HEADROOM && cell.dtype)
        mt_putf(&pen, MT_DIM, " times in %s", mt_dtype_name(cell.dtype));
    mt_put(&pen, MT_DIM, " at ");
    const char *name = mt_scoped_name(&app->frame, graph, mt_graph_node(graph, cell.node));
    mt_put(&pen, MT_PLAIN, mt_shorten(&app->frame, name, NULL, 0, mt_pen_room(&pen)));
}

static const char *lead_role(const layers_state *state)
{
    if (state->asked.figure == MT_SHOW_ERROR)
        return state->lead.cell.figure > MT_BAD_ERROR ? "first over 5%:" : "largest:";
    if (state->asked.figure == MT_SHOW_HEADROOM)
        return state->lead.cell.figure < MT_SCANT_HEADROOM ? "first under 4:" : "least:";
    return "first of the highest:";
}

static void put_foot(mt_app *app, mt_box box)
{
    const layers_state *state = state_of(app);
    mt_layer_cell cell = selected_cell(app, &app->frame);
    if (cell.node)
        put_node(app, mt_pen_at(box, 0), figure_names[state->asked.figure], cell);
    mt_pen pen = mt_pen_at(box, 1);
    if (!state->lead.is_found || is_sorting(state))
        mt_put(&pen, MT_RISKY, " reading the layers…");
    else if (state->lead.cell.node)
        put_node(app, pen, lead_role(state), state->lead.cell);
    else if (!state->asked.measurement)
        mt_put_hint(app, &pen, MT_DO_MEASURE, "measures each cell's error, peak and headroom");
}

static void draw(mt_app *app, mt_box box)
{
    layers_state *state = prepare(app);
    if (!count(app)) {
        mt_draw_empty(app, box, "No names here show repeated layers, as /layers.0/ and /layers.1/ would.",
                      MT_DO_CLOSE, "goes back to the graph");
        return;
    }
    mt_pen title = mt_box_rule(&box);
    mt_box heads = mt_box_take_top(&box, HEAD_LINES), foot = mt_box_take_bottom(&box, FOOT_LINES);
    int rows = mt_list_fit(app, box, count(app));
    const mt_list *list = &app->lists[MT_VIEW_LAYERS];
    uint32_t stack = state->table.layers.items[list->cursor].stack;
    mt_put(&title, MT_BOLD, " Layers ");
    mt_putf(&title, MT_DIM, "by %s: %u of %s ", figure_names[state->asked.figure],
            state->table.stacks.items[stack].count, state->table.stacks.items[stack].title);

    mt_words columns = mt_layer_columns(&state->table, list->cursor);
    if (state->sorting.column && stack == state->sorted_stack)
        mt_putf(&title, MT_ACCENT, "%s first in %s ", state->sorting.reversed ? "best" : "worst",
                columns.items[state->sorting.column - 1]);
    grid shown = scroll_to_column(state, columns.count, box.width);
    put_heads(app, heads, columns, shown);
    for (int line = 0; line < rows; line++) {
        size_t row = list->top + (size_t)line;
        if (state->table.layers.items[row].stack == stack)
            put_layer(app, mt_list_pen(app, line), row, shown);
        else
            put_other_layer(app, mt_list_pen(app, line), row);
    }
    put_foot(app, foot);
}

static bool act(mt_app *app, mt_action action)
{
    layers_state *state = prepare(app);
    switch (action) {
    case MT_DO_OPEN:
        state->column++; /* drawing keeps it in range */
        return true;
    case MT_DO_FOLD:
        state->column -= state->column > 0;
        return true;
    case MT_DO_SORT_RIGHT:
    case MT_DO_SORT_LEFT:
    case MT_DO_REVERSE:
        sort(app, action);
        return true;
    case MT_DO_NEXT_FIGURE:
        if (state->asked.measurement)
            state->figure = (mt_figure)((state->figure + 1) % MT_FIGURE_COUNT);
        else
            mt_app_say(app, MT_PLAIN, "Error, peak and headroom need a measurement; %s makes one.",
                       mt_app_key(app, MT_DO_MEASURE).chars);
        return true;
    case MT_DO_CHOOSE:
        if (!mt_app_jump(app, mt_spot_of_node(&app->display.outline, selected_cell(app, &app->work).node)))
            mt_app_say(app, MT_PLAIN, "There is no node in this cell.");
        return true;
    default:
        return false;
    }
}

static mt_value_id selected(mt_app *app)
{
    const mt_node *node = mt_graph_node(app->display.graph, selected_cell(app, &app->frame).node);
    return node && node->output_count ? node->outputs[0] : MT_NONE;
}

const mt_view mt_layers_view = {
    .title = "Layers",
    .opener = MT_DO_LAYERS,
    .context = MT_KEYS_LAYERS,
    .choose_hint = "go to node",
    .open_hint = "right",
    .hints = {MT_DO_CHOOSE, MT_DO_NEXT_FIGURE, MT_DO_OPEN, MT_DO_NUMBERS, MT_DO_SORT_RIGHT, MT_DO_MEASURE,
              MT_DO_CLOSE, MT_DO_SEARCH, MT_DO_HELP},
    .state_size = sizeof(layers_state),
    .release = forget,
    .forget = forget,
    .draw = draw,
    .act = act,
    .count = count,
    .label = label,
    .selected = selected,
};
