/* The graph view: its layout, breadcrumb and keys. graph_rows.c draws the rows. */
#include "tui/views/graph.h"
#include "core/graph/query.h"
#include "tui/views/actions.h"
#include "tui/views/detail.h"
#include "tui/views/findings.h"
#include "tui/views/offers.h"
#include "tui/views/preview.h"
#include "tui/views/run.h"
#include "tui/views/widgets.h"

enum { STACKED_DETAIL = 7, LOW_SCREEN = 25, LOW_DETAIL = 5 };

static void put_count(mt_app *app, mt_pen *pen)
{
    const mt_display *display = &app->display;
    const mt_outline *outline = &display->outline;
    const char *text = NULL;
    if (display->filter_text) {
        mt_putf(pen, MT_ACCENT, "filter %s ", display->filter_text);
        text = mt_arena_printf(&app->frame, " %u of %u ", outline->member_count,
                               outline->member_count + outline->hidden_count);
    } else if (outline->hidden_count) {
        text = mt_arena_printf(&app->frame, " %s shows %u hidden ", mt_app_key(app, MT_DO_PLUMBING).chars,
                               outline->hidden_count);
    }
    if (text && mt_text_width(text) < mt_pen_room(pen))
        mt_put_right(pen, mt_pen_room(pen), MT_DIM, text);
}

static void draw_title(mt_app *app, mt_box *box)
{
    const mt_outline *outline = &app->display.outline;
    mt_pen pen = mt_box_rule(box);
    mt_put(&pen, MT_BOLD, " Graph ");
    const char *path = mt_scope_path(&app->frame, outline->index->graph, outline->scope);
    if (*path) {
        mt_put(&pen, MT_DIM, "› ");
        mt_putf(&pen, MT_ACCENT | MT_BOLD, "%s ",
                mt_shorten(&app->frame, path, NULL, 0, mt_pen_room(&pen) - 1));
    }
    put_count(app, &pen);
}

static void draw(mt_app *app, mt_box box)
{
    bool is_low = box.height < LOW_SCREEN;
    if (app->display.result)
        mt_preview_panel(app, &box);
    else
        mt_findings_panel(app, &box, is_low);
    mt_box side =
        mt_split(&box, is_low ? LOW_DETAIL : mt_clamp(box.height * 2 / 5, STACKED_DETAIL, box.height));
    draw_title(app, &box);
    mt_graph_rows_draw(app, box);
    mt_detail_draw(app, side);
}

static void say_edge(mt_app *app)
{
    const mt_graph_state *state = mt_graph_state_of(app);
    const char *back = mt_arena_printf(&app->work, "%s goes back.", mt_app_key(app, MT_DO_BACK).chars);
    if (state->edges.count > 1)
        mt_app_say(app, MT_PLAIN, "%s %zu of %zu; %s goes to the next, %s", state->edge_kind, state->edge + 1,
                   state->edges.count, mt_app_key(app, MT_DO_OTHER_EDGE).chars, back);
    else
        mt_app_say(app, MT_DIM, "The only one; %s", back);
}

static void follow_edge(mt_app *app, bool upstream)
{
    mt_graph_state *state = mt_graph_state_of(app);
    state->edges = (mt_spots){0};
    mt_arena_free(&state->edge_arena);
    state->edges =
        (upstream ? mt_outline_producers : mt_outline_consumers)(&state->edge_arena, &app->display.outline);
    state->edge = 0;
    state->edge_kind = upstream ? "Producer" : "Consumer";
    if (state->edges.count && mt_app_jump(app, state->edges.items[0]))
        say_edge(app);
    else
        mt_app_say(app, MT_PLAIN, upstream ? "Nothing leads here." : "Nothing reads this.");
}

static void other_edge(mt_app *app)
{
    mt_graph_state *state = mt_graph_state_of(app);
    if (!state->edges.count) {
        mt_app_say(app, MT_PLAIN, "First follow an edge, with %s or %s.",
                   mt_app_key(app, MT_DO_PRODUCER).chars, mt_app_key(app, MT_DO_CONSUMER).chars);
        return;
    }
    state->edge = (state->edge + 1) % state->edges.count;
    mt_outline_go(&app->display.outline, state->edges.items[state->edge], false);
    mt_app_select(app, app->display.outline.cursor);
    say_edge(app);
}

void mt_graph_leave_trail(mt_app *app, mt_spot from)
{
    mt_graph_state *state = mt_graph_state_of(app);
    state->trail[state->trail_end++ % MT_COUNT(state->trail)] = from;
    state->trail_length += state->trail_length < MT_COUNT(state->trail);
}

static void go_back(mt_app *app)
{
    mt_graph_state *state = mt_graph_state_of(app);
    while (state->trail_length) {
        state->trail_length--;
        if (mt_outline_go(&app->display.outline, state->trail[--state->trail_end % MT_COUNT(state->trail)],
                          false)) {
            mt_app_select(app, app->display.outline.cursor);
            return;
        }
    }
    if (!mt_outline_leave(&app->display.outline))
        mt_app_say(app, MT_PLAIN, "This is where the way began.");
}

static void mark(mt_app *app)
{
    mt_outline *outline = &app->display.outline;
    mt_row row = mt_outline_selected(outline);
    if (!row.count) {
        mt_app_say(app, MT_PLAIN, "Only nodes and folds can be marked.");
        return;
    }
    mt_outline_mark(outline, row, mt_outline_sum(outline, row).marked < row.count);
    mt_app_act(app, MT_DO_DOWN);
}

static bool act_on_folds(mt_app *app, mt_action action)
{
    mt_outline *outline = &app->display.outline;
    switch (action) {
    case MT_DO_CHOOSE:
        if (!mt_outline_open(outline))
            mt_app_show(app, MT_VIEW_DETAIL);
        return true;
    case MT_DO_OPEN:
        mt_outline_open(outline);
        return true;
    case MT_DO_FOLD:
        if (!mt_outline_fold(outline) && !mt_outline_leave(outline))
            mt_app_say(app, MT_PLAIN, "No name scope, such as /encoder/layer.3/, is left to fold here.");
        return true;
    case MT_DO_FOLD_ALL:
    case MT_DO_OPEN_ALL:
        if (!mt_outline_fold_all(outline, action == MT_DO_FOLD_ALL))
            mt_app_say(app, MT_PLAIN,
                       action == MT_DO_FOLD_ALL ? "Nothing is left to fold." : "Nothing is folded.");
        return true;
    case MT_DO_PLUMBING:
        outline->show_plumbing = !outline->show_plumbing;
        outline->revealed = MT_NONE;
        mt_outline_build(outline);
        mt_app_say(app, MT_PLAIN, "Constants, shape arithmetic and quantisers are %s.",
                   outline->show_plumbing ? "shown" : "hidden");
        return true;
    default:
        return false;
    }
}

static bool act(mt_app *app, mt_action action)
{
    mt_display *display = &app->display;
    switch (action) {
    case MT_DO_PRODUCER:
    case MT_DO_CONSUMER:
        follow_edge(app, action == MT_DO_PRODUCER);
        return true;
    case MT_DO_OTHER_EDGE:
        other_edge(app);
        return true;
    case MT_DO_BACK:
        go_back(app);
        return true;
    case MT_DO_FILTER:
        mt_app_ask_command(
            app, mt_arena_printf(&app->work, "filter %s", display->filter_text ? display->filter_text : ""));
        return true;
    case MT_DO_DETAIL:
        mt_app_show(app, MT_VIEW_DETAIL);
        return true;
    case MT_DO_MARK:
        mark(app);
        return true;
    case MT_DO_MARK_ALL:
        mt_outline_mark(&display->outline, (mt_row){.count = display->outline.member_count}, true);
        return true;
    default:
        return act_on_folds(app, action) || mt_offer_by_key(app, action);
    }
}

static size_t count(const mt_app *app)
{
    return app->display.outline.row_count;
}

static void release(void *state)
{
    mt_arena_free(&((mt_graph_state *)state)->lanes.arena);
    mt_arena_free(&((mt_graph_state *)state)->edge_arena);
}

static void forget(void *state)
{
    ((mt_graph_state *)state)->edges.count = 0;
}

const mt_view mt_graph_view = {
    .title = "Graph",
    .opener = MT_DO_GRAPH,
    .context = MT_KEYS_GRAPH,
    .hints = {MT_DO_NEXT_FINDING, MT_DO_FIX, MT_DO_FIRST_BAD, MT_DO_CHOOSE, MT_DO_UNDO, MT_DO_EXPORT,
              MT_DO_MENU, MT_DO_PASSES, MT_DO_TARGET, MT_DO_SEARCH, MT_DO_PROMPT, MT_DO_MEASURE, MT_DO_CLOSE,
              MT_DO_PRODUCER, MT_DO_CONSUMER, MT_DO_HELP},
    .state_size = sizeof(mt_graph_state),
    .release = release,
    .forget = forget,
    .draw = draw,
    .act = act,
    .count = count,
};
