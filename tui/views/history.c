/* The history as a tree: each step with its effect. */
#include "tui/views/run.h"
#include "tui/views/sheet.h"
#include "tui/views/widgets.h"

#include <inttypes.h>

enum { DEEPEST_BRANCH = 8 };

typedef struct {
    size_t step;
    int depth; /* how many branches off the newest line of work */
    bool forks;
} history_row;

typedef struct {
    mt_sorting sorting;
    size_t pinned; /* a step, from 1; or 0 */
    struct {
        size_t step; /* from 1; or 0 */
        mt_census before, after;
    } effect;
} history_state;

static history_state *state_of(const mt_app *app)
{
    return app->states[MT_VIEW_HISTORY];
}

/* Each step, then its abandoned children as branches, then its newest child. */
static history_row *lay_out(mt_arena *arena, const mt_history *history)
{
    size_t count = history->steps.count;
    const mt_history_step *steps = history->steps.items;
    size_t *size = MT_NEW_ARRAY(arena, size_t, count), *newest = MT_NEW_ARRAY(arena, size_t, count);
    for (size_t step = count; step-- > 1;) {
        size_t parent = steps[step].parent;
        size[parent] += size[step] + 1;
        newest[parent] = newest[parent] ? newest[parent] : step;
    }
    history_row *rows = MT_NEW_ARRAY(arena, history_row, count);
    size_t *row_of = MT_NEW_ARRAY(arena, size_t, count), *placed = MT_NEW_ARRAY(arena, size_t, count);
    for (size_t step = 1; step < count; step++) {
        size_t parent = steps[step].parent;
        bool forks = newest[parent] != step;
        row_of[step] = row_of[parent] + 1 + placed[parent];
        placed[parent] += size[step] + 1;
        rows[row_of[step]] = (history_row){step, rows[row_of[parent]].depth + forks, forks};
    }
    return rows;
}

static size_t count(const mt_app *app)
{
    return app->session->history.steps.count;
}

static void release(void *state)
{
    mt_sorting_forget(&((history_state *)state)->sorting);
}

static mt_cell cell(mt_app *app, size_t step, size_t column)
{
    const char *command = step ? mt_without_apply(app->session->history.steps.items[step].command) : "";
    return column ? (mt_cell){.text = command} : (mt_cell){(double)step};
}

static mt_sheet sheet_of(const mt_app *app)
{
    static const mt_column columns[] = {{"number", 1, mt_whole_cell}, {"command"}, {0}};
    return (mt_sheet){columns, count(app), cell, &state_of(app)->sorting};
}

/* The tree, or once it is sorted a flat list. */
static const history_row *rows_of(mt_app *app, mt_arena *arena)
{
    if (!state_of(app)->sorting.column && !state_of(app)->sorting.reversed)
        return lay_out(arena, &app->session->history);
    history_row *rows = MT_NEW_ARRAY(arena, history_row, count(app));
    for (size_t row = 0; row < count(app); row++)
        rows[row].step = mt_sheet_item(app, sheet_of(app), row);
    return rows;
}

static size_t step_at(mt_app *app, mt_arena *arena, size_t row)
{
    return rows_of(app, arena)[row < count(app) ? row : 0].step;
}

static const char *command_of(mt_arena *arena, const mt_app *app, size_t step)
{
    return step ? mt_without_apply(
                      mt_command_on_one_line(arena, app->session->history.steps.items[step].command))
                : "as opened";
}

static void put_row(mt_app *app, mt_pen pen, history_row row)
{
    const mt_history *history = &app->session->history;
    const mt_history_step *step = &history->steps.items[row.step];
    bool current = row.step == history->current;
    mt_put(&pen, MT_ACCENT | MT_BOLD, state_of(app)->pinned == row.step + 1 ? "*" : " ");
    for (int level = 0; level < row.depth && level < DEEPEST_BRANCH; level++)
        mt_put(&pen, MT_DIM, row.forks && level + 1 == row.depth ? "├─" : "│ ");
    mt_put_left(&pen, 1, current ? MT_GOOD | MT_BOLD : MT_DIM, current ? "●" : "○");
    mt_putf(&pen, MT_DIM, "@%zu ", row.step);
    mt_pen command = pen;
    command.end = pen.x + mt_clamp(mt_pen_room(&pen) - 20, 20, 60);
    command.end = command.end < pen.end ? command.end : pen.end;
    mt_put(&command, current ? MT_BOLD : MT_PLAIN, command_of(&app->frame, app, row.step));
    pen.x = command.x;
    if (current)
        mt_put(&pen, MT_GOOD, " (current)");
    if (step->exported && row.step)
        mt_put(&pen, MT_ACCENT, " (exported)");
    if (row.step)
        mt_putf(&pen, MT_DIM, "  %s", step->effect);
}

static void put_types(mt_page *page, const mt_census *before, const mt_census *after)
{
    mt_page_heading(page, "Values by type");
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++) {
        uint64_t was = before->by_dtype[dtype].values, now = after->by_dtype[dtype].values;
        if (!was && !now)
            continue;
        mt_pen *pen = mt_page_line(page);
        mt_put_left(pen, 8, mt_dtype_style(dtype), mt_dtype_name(dtype));
        mt_put_bar(pen, 14, mt_dtype_style(dtype), (double)now / (double)after->values);
        mt_putf(pen, MT_PLAIN, "%" PRIu64, was);
        if (was != now)
            mt_putf(pen, MT_BOLD, " %s %" PRIu64, mt_arrow(), now);
    }
}

static void draw_effect(mt_app *app, mt_box box, size_t index)
{
    history_state *state = state_of(app);
    const mt_history_step *steps = app->session->history.steps.items, *step = &steps[index];
    if (state->effect.step != index + 1) {
        const mt_index *known = app->display.outline.index;
        state->effect.after = mt_census_update(known->census, known->graph, step->graph);
        state->effect.before = mt_census_update(state->effect.after, step->graph, steps[step->parent].graph);
        state->effect.step = index + 1;
    }
    mt_page page =
        mt_pane_begin(box, mt_arena_printf(&app->frame, "Snapshot @%zu", index), app->detail_scroll);
    mt_page_line(&page);
    mt_page_wrap(&page, MT_ACCENT, 2,
                 index ? mt_command_on_one_line(&app->frame, step->command) : app->session->path);
    if (index) {
        mt_page_line(&page);
        mt_page_wrap(&page, MT_PLAIN, 0,
                     mt_arena_printf(&app->frame, "From @%zu: %s", step->parent, step->effect));
    }
    mt_page_line(&page);
    mt_page_line(&page);
    mt_put_census_change(&page, &state->effect.before, &state->effect.after);
    put_types(&page, &state->effect.before, &state->effect.after);
    mt_pane_end(app, &page);
}

static void draw(mt_app *app, mt_box box)
{
    const history_row *rows = rows_of(app, &app->frame);
    mt_box side = mt_split(&box, box.height / 2);
    mt_sheet_title(&box, sheet_of(app), "History");
    int shown = mt_list_fit(app, box, count(app));
    const mt_list *list = &app->lists[MT_VIEW_HISTORY];
    for (int line = 0; line < shown; line++)
        put_row(app, mt_list_pen(app, line), rows[list->top + (size_t)line]);
    draw_effect(app, side, rows[list->cursor].step);
}

static void enter(mt_app *app)
{
    const history_row *rows = rows_of(app, &app->work);
    for (size_t row = 0; row < count(app); row++)
        if (rows[row].step == app->session->history.current)
            app->lists[MT_VIEW_HISTORY].cursor = row;
}

static bool act(mt_app *app, mt_action action)
{
    if (action != MT_DO_CHOOSE && action != MT_DO_PIN && action != MT_DO_COMPARE)
        return mt_sheet_act(app, sheet_of(app), action);
    history_state *state = state_of(app);
    size_t step = step_at(app, &app->work, app->lists[MT_VIEW_HISTORY].cursor);
    size_t other = state->pinned && state->pinned != step + 1
                       ? state->pinned - 1
                       : app->session->history.steps.items[step].parent;
    if (action == MT_DO_PIN)
        state->pinned = state->pinned == step + 1 ? 0 : step + 1;
    else if (action == MT_DO_CHOOSE)
        mt_app_run(app, mt_arena_printf(&app->work, "jump %zu", step));
    else
        mt_app_run(app, mt_arena_printf(&app->work, "diff @%zu @%zu", other, step));
    return true;
}

static const char *label(mt_app *app, size_t row)
{
    mt_scratch scratch;
    size_t step = step_at(app, mt_scratch_open(&scratch), row);
    mt_scratch_close(&scratch);
    return command_of(&app->work, app, step);
}

const mt_view mt_history_view = {
    .title = "History",
    .opener = MT_DO_HISTORY,
    .context = MT_KEYS_HISTORY,
    .choose_hint = "jump",
    .hints = {MT_DO_CHOOSE, MT_DO_COMPARE, MT_DO_PIN, MT_DO_UNDO, MT_DO_REDO, MT_DO_EXPORT, MT_DO_CLOSE,
              MT_DO_HELP},
    .state_size = sizeof(history_state),
    .release = release,
    .draw = draw,
    .enter = enter,
    .act = act,
    .count = count,
    .label = label,
};
