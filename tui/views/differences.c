/* A group of one is a row like any difference; a larger one is a row that opens. */
#include "tui/views/differences.h"
#include "core/analysis/quant.h"
#include "core/graph/query.h"
#include "tui/commands/diff.h"
#include "tui/views/actions.h"
#include "tui/views/preview.h"
#include "tui/views/sheet.h"
#include "tui/views/widgets.h"

#include <string.h>

enum { SUBJECT_WIDTH = 9, KIND_WIDTH = 16, ERROR_WIDTH = 8, STACKED_HEIGHT = 5, STARTS_OPEN = 4 };

typedef struct {
    size_t group, entry;
    bool heading;
} item;

typedef struct {
    mt_arena arena;
    const mt_diff_answer *comparison;
    bool *open;                 /* by group */
    mt_sorting choice, *orders; /* the column, and by group the order that it gives */
    const mt_diff_group *keyed; /* whose cells are being read */
    item current;
    bool visited; /* the graph has shown the current one */
    bool put_by;
} differences_state;

static const mt_change CHANGES[] = {
    [MT_DIFF_ADDED] = MT_ADDED, [MT_DIFF_REMOVED] = MT_REMOVED, [MT_DIFF_CHANGED] = MT_MODIFIED};

static differences_state *state_of(const mt_app *app)
{
    return app->states[MT_VIEW_DIFFERENCES];
}

static const mt_diff_group *group_at(const mt_app *app, size_t index)
{
    return &state_of(app)->comparison->groups.items[index];
}

static mt_cell cell(mt_app *app, size_t index, size_t column)
{
    const mt_difference *entry = state_of(app)->keyed->entries[index];
    return (mt_cell){.text = column == 0 ? entry->name : column == 1 ? entry->kind : entry->detail};
}

static const mt_column columns[] = {{"name"}, {"kind"}, {"change"}, {0}};

/* Each group is a sheet of its own, which holds until the next is asked for. */
static mt_sheet sheet_of(const mt_app *app, size_t group)
{
    state_of(app)->keyed = group_at(app, group);
    return (mt_sheet){columns, group_at(app, group)->count, cell, &state_of(app)->orders[group]};
}

static mt_sheet choice_of(const mt_app *app)
{
    return (mt_sheet){columns, .sorting = &state_of(app)->choice};
}

static const mt_difference *entry_at(mt_app *app, item at)
{
    return group_at(app, at.group)
        ->entries[at.heading ? 0 : mt_sheet_item(app, sheet_of(app, at.group), at.entry)];
}

static void forget_orders(differences_state *state)
{
    for (size_t i = 0; state->orders && i < state->comparison->groups.count; i++) {
        mt_sorting_forget(&state->orders[i]);
        state->orders[i] = state->choice;
    }
}

static size_t rows_of(const mt_app *app, size_t group)
{
    return state_of(app)->open[group] ? group_at(app, group)->count + 1 : 1;
}

static size_t row_of(const mt_app *app, item at)
{
    size_t row = 0;
    for (size_t group = 0; group < at.group; group++)
        row += rows_of(app, group);
    return at.heading || !state_of(app)->open[at.group] ? row : row + 1 + at.entry;
}

static size_t count(const mt_app *app)
{
    return row_of(app, (item){state_of(app)->comparison->groups.count, .heading = true});
}

static item item_at(const mt_app *app, size_t row)
{
    size_t group = 0;
    while (row >= rows_of(app, group))
        row -= rows_of(app, group++);
    return (item){group, row ? row - 1 : 0, !row && group_at(app, group)->count > 1};
}

static void release(void *state)
{
    forget_orders(state);
    mt_arena_free(&((differences_state *)state)->arena);
}

void mt_differences_show(mt_app *app, mt_reply *reply)
{
    mt_diff_groups groups = reply->comparison->groups;
    bool *open = MT_NEW_ARRAY(&reply->arena, bool, groups.count);
    for (size_t i = 0; i < groups.count; i++)
        open[i] = groups.items[i].count > 1 &&
                  (groups.count == 1 ||
                   (groups.items[i].count <= STARTS_OPEN && groups.items[i].subject != MT_DIFF_NAME));
    mt_sorting *orders = MT_NEW_ARRAY(&reply->arena, mt_sorting, groups.count);
    release(state_of(app));
    *state_of(app) = (differences_state){reply->arena, reply->comparison, open, .orders = orders,
                                         .current.heading = groups.items->count > 1};
    *reply = (mt_reply){0};
    mt_app_show(app, MT_VIEW_DIFFERENCES);
}

bool mt_differences_are_latest(const mt_app *app)
{
    return state_of(app)->comparison && !state_of(app)->put_by;
}

void mt_differences_put_by(mt_app *app)
{
    state_of(app)->put_by = true;
}

/* ---- Going to the graph. The snapshot on show may be neither model, so places are found by name. */

static bool is_in(mt_app *app, mt_scope_id scope, const mt_difference *entry)
{
    return strcmp(mt_scope_path(&app->work, app->display.graph, scope), entry->scope) == 0;
}

/* A quantised weight is shown in the row of the node that computes with it. */
static mt_spot spot_of(mt_app *app, const mt_value *value, const mt_difference *entry)
{
    if (value->output_count && strcmp(entry->kind, "output") == 0)
        return (mt_spot){MT_ROW_OUTPUT, value->id, value->scope};
    const mt_graph *graph = app->display.graph;
    const mt_node *reader =
        value->tensor && value->use_count ? mt_graph_node(graph, value->uses[0].node) : NULL;
    const mt_value *numbers = mt_is_dequantize(reader) ? mt_node_output(graph, reader, 0) : NULL;
    return numbers && numbers->use_count ? mt_spot_of_node(&app->display.outline, numbers->uses[0].node)
                                         : mt_spot_of_value(&app->display.outline, value->id);
}

static mt_spot spot_named(mt_app *app, const char *name, bool may_be_node, const mt_difference *entry)
{
    const mt_graph *graph = app->display.graph;
    const mt_outline *outline = &app->display.outline;
    if (!name)
        return (mt_spot){0};
    mt_id_list ids = may_be_node ? mt_graph_nodes_named(&app->work, graph, name) : (mt_id_list){0};
    for (size_t i = 0; i < ids.count; i++)
        if (is_in(app, mt_graph_node(graph, ids.items[i])->scope, entry))
            return mt_spot_of_node(outline, ids.items[i]);
    ids = mt_graph_values_named(&app->work, graph, name);
    for (size_t i = 0; i < ids.count; i++) {
        const mt_value *value = mt_graph_value(graph, ids.items[i]);
        if (is_in(app, value->scope, entry))
            return spot_of(app, value, entry);
    }
    return (mt_spot){0};
}

static void go_to(mt_app *app, item at)
{
    differences_state *state = state_of(app);
    const mt_diff_group *group = group_at(app, at.group);
    const mt_difference *entry = entry_at(app, at);
    state->current = at;
    state->visited = true;
    state->open[at.group] = group->count > 1;

    bool is_node = group->subject == MT_DIFF_NODE || strcmp(entry->kind, "node") == 0;
    bool changed = entry->change == MT_DIFF_CHANGED, has_place = group->subject != MT_DIFF_MODEL;
    bool by_old_name = changed && entry->near && app->display.graph == state->comparison->before;
    mt_spot spot = spot_named(app,
                              !has_place    ? NULL
                              : by_old_name ? entry->near
                                            : entry->name,
                              is_node, entry);
    const char *remark = "";
    if (!spot.kind && has_place) {
        spot = spot_named(app, entry->near, is_node && changed, entry);
        remark = !spot.kind ? " (it has no row in this snapshot)"
                 : changed  ? ""
                            : " (not in this snapshot; it reads this row)";
    }
    if (spot.kind)
        mt_app_jump(app, spot);
    mt_app_say(app, mt_change_style(CHANGES[entry->change]), "%s %s %s%s: %s",
               mt_change_glyph(CHANGES[entry->change]), entry->kind, mt_printable(&app->work, entry->name),
               remark, mt_printable(&app->work, mt_difference_text(&app->work, entry)));
}

void mt_differences_step(mt_app *app, bool backward)
{
    differences_state *state = state_of(app);
    if (!state->comparison) {
        mt_app_say(app, MT_PLAIN, "Nothing is compared yet; :diff @0 shows what has changed.");
        return;
    }
    if (mt_preview_is_in_the_way(app))
        return;
    size_t groups = state->comparison->groups.count;
    item at = {state->current.group, state->current.entry};
    if (backward && !at.entry--) {
        at.group = (at.group + groups - 1) % groups;
        at.entry = group_at(app, at.group)->count - 1;
    } else if (!backward && state->visited && ++at.entry == group_at(app, at.group)->count) {
        at = (item){(at.group + 1) % groups};
    }
    go_to(app, at);
    app->lists[MT_VIEW_DIFFERENCES].cursor = row_of(app, at);
}

/* ---- The view */

static const char *label(mt_app *app, size_t row)
{
    item at = item_at(app, row);
    const mt_difference *entry = entry_at(app, at);
    return at.heading ? group_at(app, at.group)->label : entry->name;
}

static void put_heading(mt_app *app, mt_pen pen, const mt_diff_group *group)
{
    mt_putf(&pen, MT_BOLD, "%zu %s", group->count, group->label);
    if (!group->is_ranked)
        return;
    const mt_difference *worst = group->entries[0];
    mt_put(&pen, MT_DIM, "  worst ");
    mt_putf(&pen, mt_error_style(worst->data->error) | MT_BOLD, "%s ",
            mt_error_cell(worst->data->error).chars);
    mt_put(&pen, MT_PLAIN, mt_shorten(&app->frame, worst->name, NULL, 0, mt_pen_room(&pen)));
}

static void put_row(mt_app *app, mt_pen pen, item at, bool is_top)
{
    const mt_diff_group *group = group_at(app, at.group);
    const mt_difference *entry = entry_at(app, at);
    bool leads = at.heading || group->count == 1;
    bool is_first = leads && (!at.group || group[-1].subject != group->subject);
    mt_put_left(&pen, SUBJECT_WIDTH, MT_DIM,
                !is_first && !is_top                  ? ""
                : group->subject == MT_DIFF_INTERFACE ? "Interface"
                                                      : mt_diff_subject_title(group->subject));
    mt_put_left(&pen, 1, MT_DIM, !at.heading ? "" : state_of(app)->open[at.group] ? "▾" : "▸");
    mt_put_left(&pen, 1, mt_change_style(CHANGES[group->change]) | MT_BOLD,
                leads ? mt_change_glyph(CHANGES[group->change]) : "");
    if (at.heading) {
        put_heading(app, pen, group);
        return;
    }
    if (group->is_ranked)
        mt_put_right(&pen, ERROR_WIDTH, mt_error_style(entry->data->error),
                     mt_error_cell(entry->data->error).chars);
    else if (leads || strcmp(entry->kind, group->label) != 0)
        mt_put_left(&pen, mt_clamp(mt_text_width(entry->kind), 0, KIND_WIDTH), MT_DIM, entry->kind);
    mt_put(&pen, MT_PLAIN, mt_shorten(&app->frame, entry->name, NULL, 0, mt_pen_room(&pen)));
    pen.x += 2;
    mt_put(&pen, MT_DIM, entry->detail);
}

static void draw_entry(mt_app *app, mt_box box, item at)
{
    const mt_diff_group *group = group_at(app, at.group);
    const mt_difference *entry = entry_at(app, at);
    const char *title = group->count > 1 ? mt_arena_printf(&app->frame, "%s, %zu of %zu", entry->kind,
                                                           at.entry + 1, group->count)
                                         : entry->kind;
    mt_page page = mt_pane_begin(box, title, app->detail_scroll);
    mt_page_line(&page);
    mt_page_wrap(&page, MT_BOLD, 0, mt_printable(&app->frame, entry->name));
    if (*entry->scope)
        mt_putf(mt_page_line(&page), MT_DIM, "in %s", entry->scope);
    mt_page_line(&page);
    mt_page_wrap(&page, MT_PLAIN, 0, mt_printable(&app->frame, mt_difference_text(&app->frame, entry)));
    mt_pane_end(app, &page);
}

static void draw(mt_app *app, mt_box box)
{
    differences_state *state = state_of(app);
    mt_box side = mt_split(&box, STACKED_HEIGHT);
    mt_sheet_title(&box, choice_of(app), state->comparison->headline);
    for (size_t group = 0; group < state->comparison->groups.count; group++)
        if (state->open[group] && mt_sheet_read_on(app, sheet_of(app, group)))
            break;
    int rows = mt_list_fit(app, box, count(app));
    const mt_list *list = &app->lists[MT_VIEW_DIFFERENCES];
    for (int line = 0; line < rows; line++)
        put_row(app, mt_list_pen(app, line), item_at(app, list->top + (size_t)line), !line);
    state->visited &= list->cursor == row_of(app, state->current);
    state->current = item_at(app, list->cursor);
    draw_entry(app, side, state->current);
}

static void enter(mt_app *app)
{
    app->lists[MT_VIEW_DIFFERENCES].cursor = row_of(app, state_of(app)->current);
}

static bool act(mt_app *app, mt_action action)
{
    size_t *cursor = &app->lists[MT_VIEW_DIFFERENCES].cursor;
    item at = item_at(app, *cursor);
    bool *open = &state_of(app)->open[at.group];
    if (mt_sheet_act(app, choice_of(app), action)) {
        forget_orders(state_of(app));
        *cursor = row_of(app, (item){at.group, .heading = true});
    } else if (action == MT_DO_FOLD) {
        *open = false;
        *cursor = row_of(app, at);
    } else if (at.heading && (action == MT_DO_OPEN || action == MT_DO_CHOOSE)) {
        *open = action == MT_DO_OPEN || !*open;
    } else if (action != MT_DO_CHOOSE) {
        return false;
    } else if (!mt_preview_is_in_the_way(app)) {
        go_to(app, at);
    }
    return true;
}

const mt_view mt_differences_view = {
    .title = "Differences",
    .hints = {MT_DO_CHOOSE, MT_DO_NEXT_DIFFERENCE, MT_DO_SEARCH, MT_DO_CLOSE, MT_DO_HELP},
    .state_size = sizeof(differences_state),
    .release = release,
    .draw = draw,
    .enter = enter,
    .act = act,
    .count = count,
    .label = label,
};
