/* The measurement: the outputs' errors, and its lists, of which the first has the nodes by their harm. */
#include "tui/views/measured.h"
#include "core/graph/query.h"
#include "passes/measure/blame/diagnosis.h"
#include "tui/commands/measuring.h"
#include "tui/views/actions.h"
#include "tui/views/detail.h"
#include "tui/views/run.h"
#include "tui/views/tensor.h"
#include "tui/views/widgets.h"

enum { FIGURE_WIDTH = 8, SIDE_WIDTH = 11, OUTPUTS_SHOWN = 4 };

typedef struct {
    mt_entered entered;
    size_t list;
    mt_sorting sortings[MT_MEASURED_LISTS];
    size_t cursors[MT_MEASURED_LISTS]; /* of those that are not on show */
} measured_state;

static measured_state *state_of(const mt_app *app)
{
    return app->states[MT_VIEW_MEASURED];
}

mt_entered *mt_entered_of(const mt_app *app)
{
    return &state_of(app)->entered;
}

static void forget(void *context)
{
    measured_state *state = context;
    mt_measurement_free(state->entered.measurement);
    state->entered = (mt_entered){0};
    for (size_t list = 0; list < MT_MEASURED_LISTS; list++)
        mt_sorting_forget(&state->sortings[list]);
}

static bool has_list(const mt_app *app, size_t list)
{
    return mt_measured_lists[list].sheet(app).columns != NULL;
}

static size_t list_shown(const mt_app *app)
{
    return has_list(app, state_of(app)->list) ? state_of(app)->list : MT_LIST_NODES;
}

static mt_sheet sheet_of(const mt_app *app)
{
    mt_sheet sheet = mt_measured_lists[list_shown(app)].sheet(app);
    sheet.sorting = &state_of(app)->sortings[list_shown(app)];
    sheet.edition = app->session->measurements + (uintptr_t)mt_app_measurement(app);
    return sheet;
}

static size_t count(const mt_app *app)
{
    return mt_app_measurement(app) ? sheet_of(app).count : 0;
}

static const char *label(mt_app *app, size_t row)
{
    return mt_sheet_name(app, sheet_of(app), row);
}

static mt_row_subject selected(mt_app *app)
{
    size_t item = mt_sheet_selected(app, sheet_of(app));
    return item < count(app) ? mt_measured_lists[list_shown(app)].row(app, item) : (mt_row_subject){0};
}

static const char *side_of(const mt_measurement *measurement)
{
    return measurement->provider ? "real" : "predicted";
}

static void put_diagnosis(mt_app *app, mt_page *page, const mt_diagnosis *diagnosis)
{
    const mt_cause *cause = diagnosis->causes.count ? &diagnosis->causes.items[0] : NULL;
    if (!cause || !cause->harmful)
        return;
    mt_put_left(mt_page_line(page), 9, MT_DIM, "cause");
    mt_page_wrap(page, MT_PLAIN, 10,
                 mt_printable(&app->frame,
                              mt_arena_printf(&app->frame, "'%s' %s", cause->value->name, cause->message)));
    if (!diagnosis->trials)
        return;
    mt_put_left(mt_page_line(page), 9, MT_DIM, "fix");
    if (diagnosis->fix.line)
        mt_put(&page->pen, MT_GOOD, mt_fix_effect(&app->frame, diagnosis));
    else if (diagnosis->stopped)
        mt_put(&page->pen, MT_RISKY, "the trials were stopped");
    else
        mt_putf(&page->pen, MT_RISKY, "none helps, of %zu tried", diagnosis->trials);
}

static void put_summary(mt_app *app, mt_page *page, const mt_measurement *measurement)
{
    const mt_graph *graph = measurement->graph;
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    const mt_measurement *other = mt_app_counterpart(app);
    if (other) {
        mt_put_left(mt_page_line(page), 9, MT_DIM, "");
        mt_put_left(&page->pen, SIDE_WIDTH, MT_DIM, side_of(measurement));
        mt_put_left(&page->pen, SIDE_WIDTH, MT_DIM, side_of(other));
    }
    for (size_t i = 0; i < main->output_count && i < OUTPUTS_SHOWN; i++) {
        const mt_value *output = mt_graph_value(graph, main->outputs[i].value);
        const mt_measured *measured = mt_app_measured(app, output);
        if (!measured)
            continue;
        mt_put_left(mt_page_line(page), 9, MT_DIM, "output");
        mt_put_left(&page->pen, other ? SIDE_WIDTH : FIGURE_WIDTH, mt_error_style(measured->error) | MT_BOLD,
                    mt_error_cell(measured->error).chars);
        if (other)
            mt_put_left(&page->pen, SIDE_WIDTH, MT_PLAIN,
                        mt_error_cell(mt_counterpart_error(app, output)).chars);
        mt_put(&page->pen, MT_PLAIN, output->name);
    }
    if (main->output_count > OUTPUTS_SHOWN)
        mt_putf(mt_page_line(page), MT_DIM, "the worst of all %u outputs: %s", main->output_count,
                mt_error_cell(measurement->output_error).chars);
    const mt_value *bad = mt_graph_value(graph, measurement->first_bad);
    mt_put_left(mt_page_line(page), 9, MT_DIM, "first bad");
    if (bad)
        mt_put(&page->pen, MT_BAD, bad->name);
    else if (mt_outputs_were_compared(measurement))
        mt_put(&page->pen, MT_GOOD, "none is off by more than 5%");
    else
        mt_put(&page->pen, MT_RISKY, "not known: the outputs were not compared");
    put_diagnosis(app, page, measurement->diagnosis);
    mt_page_line(page);
    mt_page_wrap(
        page, MT_DIM, 0,
        mt_arena_printf(&app->frame,
                        "Relative L2 on %zu %ssample%s. The outputs' errors are exact and others may be "
                        "sampled. They hold for %s.",
                        measurement->samples, measurement->made_up_inputs ? "made-up " : "",
                        mt_plural(measurement->samples), mt_arithmetic_text(&app->frame, measurement)));
    if (measurement->failure) {
        mt_page_line(page);
        mt_page_wrap(
            page, MT_BAD, 0,
            mt_arena_printf(&app->frame, "The rounded run stopped early. %.200s", measurement->failure));
    }
    for (size_t i = 0; i < measurement->notes.count && page->line < page->box.height / 2; i++) {
        mt_page_line(page);
        mt_page_wrap(page, MT_RISKY, 0, measurement->notes.items[i]);
    }
    mt_page_line(page);
}

static void put_title(mt_app *app, mt_pen pen, const mt_measurement *measurement)
{
    mt_putf(&pen, MT_BOLD, " Measured%s%s ", measurement->as ? ", as " : "",
            measurement->as ? mt_dtype_name(measurement->as) : "");
    pen.x++;
    const char *titles[MT_MEASURED_LISTS];
    for (size_t list = 0; list < MT_MEASURED_LISTS; list++)
        titles[list] = has_list(app, list) ? mt_measured_lists[list].title : NULL;
    mt_put_choices(&pen, titles, MT_MEASURED_LISTS, list_shown(app));
}

static void put_caption(mt_app *app, mt_page *page)
{
    mt_page_line(page);
    mt_page_wrap(page, MT_DIM, 0, mt_measured_lists[list_shown(app)].caption);
    mt_page_line(page);
    if (list_shown(app) == MT_LIST_RANKING && !count(app))
        mt_put_hint(app, mt_page_line(page), MT_DO_CHOOSE,
                    "ranks the quantisers or the layers, by trying them");
}

static void draw_subject(mt_app *app, mt_box box, const mt_graph *graph, const mt_node *node)
{
    mt_page page = mt_pane_begin(box,
                                 node              ? mt_detail_title(node, box.width)
                                 : list_shown(app) ? "No node"
                                                   : "No node adds an error",
                                 app->detail_scroll);
    if (node)
        mt_detail_node(app, &page, graph, node);
    mt_pane_end(app, &page);
}

static void draw(mt_app *app, mt_box box)
{
    const mt_measurement *measurement = mt_app_measurement(app);
    if (!measurement) {
        mt_draw_empty(app, box,
                      "This snapshot is not measured. A measurement runs it with true rounding, beside the "
                      "model as opened in f32.",
                      MT_DO_MEASURE, "measures it");
        return;
    }
    size_t list = list_shown(app);
    bool has_pane = list == MT_LIST_NODES || (count(app) && list != MT_LIST_SAMPLES && list != MT_LIST_STEPS);
    mt_box side = has_pane ? mt_split(&box, box.height / 3) : (mt_box){0};
    put_title(app, mt_box_rule(&box), measurement);
    mt_page page = {.box = {box.y, box.x + 1, box.height, box.width - 2}};
    if (list == MT_LIST_NODES)
        put_summary(app, &page, measurement);
    else
        put_caption(app, &page);
    mt_box_take_top(&box, page.line);
    mt_pen empty = mt_pen_at(box, 0);
    if (count(app))
        mt_sheet_draw(app, box, sheet_of(app));
    else if (list != MT_LIST_RANKING)
        mt_put(&empty, MT_DIM, " There is none.");

    const mt_graph *graph = measurement->graph;
    mt_row_subject subject = selected(app);
    if (has_pane)
        draw_subject(app, side, graph,
                     subject.value ? mt_value_producer(graph, mt_graph_value(graph, subject.value))
                                   : mt_graph_node(graph, subject.node));
}

static void show_list(mt_app *app, size_t list)
{
    measured_state *state = state_of(app);
    state->cursors[list_shown(app)] = app->lists[MT_VIEW_MEASURED].cursor;
    state->list = list;
    mt_app_select(app, state->cursors[list]);
}

static void next_list(mt_app *app, bool backward)
{
    size_t list = list_shown(app);
    do
        list = (list + (backward ? MT_MEASURED_LISTS - 1 : 1)) % MT_MEASURED_LISTS;
    while (!has_list(app, list));
    show_list(app, list);
}

static void ask_for_ranking(mt_app *app)
{
    const mt_measure_setup *setup = &app->session->setup;
    mt_dtype as = mt_whole_measurement(app)->as;
    mt_app_ask_command(app, mt_arena_printf(&app->work, "measure --rank%s%s%s%s%s ", as ? " --as " : "",
                                            as ? mt_dtype_name(as) : "",
                                            setup->input_args ? setup->input_args : "",
                                            setup->against ? " --against " : "",
                                            setup->against ? mt_quote(&app->work, setup->against) : ""));
    if (count(app) && list_shown(app) == MT_LIST_RANKING)
        mt_app_show(app, MT_VIEW_MEASURED);
}

static void choose(mt_app *app, mt_row_subject subject)
{
    const mt_outline *outline = &app->display.outline;
    if (list_shown(app) == MT_LIST_RANKING && !count(app)) {
        ask_for_ranking(app);
    } else if (subject.is_run) {
        if (!mt_part_enter(app, subject.run))
            return;
        show_list(app, MT_LIST_NODES);
        mt_app_select(app, 0);
        mt_app_say(app, MT_PLAIN, "Errors and peaks are now of this alone; %s here returns to the whole.",
                   mt_app_key(app, MT_DO_CANCEL).chars);
    } else if (count(app) && !mt_app_jump(app, subject.value ? mt_spot_of_value(outline, subject.value)
                                                             : mt_spot_of_node(outline, subject.node))) {
        mt_app_say(app, MT_PLAIN, "The runtime made this one; the model does not have it.");
    }
}

static bool leave_part(mt_app *app)
{
    const mt_entered *entered = mt_part_entered(app);
    if (entered)
        show_list(app, entered->place.step == MT_EVERY_STEP ? MT_LIST_SAMPLES : MT_LIST_STEPS);
    return mt_part_leave(app);
}

static bool act(mt_app *app, mt_action action)
{
    if (!mt_app_measurement(app))
        return false;
    mt_row_subject subject = selected(app);
    if (action == MT_DO_OPEN || action == MT_DO_FOLD)
        next_list(app, action == MT_DO_FOLD);
    else if (action == MT_DO_CHOOSE)
        choose(app, subject);
    else if (action == MT_DO_NUMBERS && subject.is_run && subject.value)
        mt_tensor_open_value(app, subject.value, &subject.run);
    else
        return action == MT_DO_CANCEL ? leave_part(app) : mt_sheet_act(app, sheet_of(app), action);
    return true;
}

static mt_value_id selected_value(mt_app *app)
{
    const mt_measurement *measurement = mt_app_measurement(app);
    mt_row_subject subject = measurement ? selected(app) : (mt_row_subject){0};
    const mt_node *node = subject.node ? mt_graph_node(measurement->graph, subject.node) : NULL;
    return node && node->output_count ? node->outputs[0] : subject.value;
}

const mt_view mt_measured_view = {
    .title = "Measured",
    .opener = MT_DO_MEASURED,
    .choose_hint = "go to",
    .open_hint = "next list",
    .hints = {MT_DO_CHOOSE, MT_DO_OPEN, MT_DO_NUMBERS, MT_DO_SORT_RIGHT, MT_DO_FIRST_BAD, MT_DO_MEASURE,
              MT_DO_TUNE, MT_DO_BACKEND, MT_DO_REPORT, MT_DO_SEARCH, MT_DO_CLOSE, MT_DO_HELP},
    .state_size = sizeof(measured_state),
    .release = forget,
    .forget = forget,
    .draw = draw,
    .act = act,
    .count = count,
    .label = label,
    .selected = selected_value,
};
