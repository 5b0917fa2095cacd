/* The measurement: the outputs' errors, and the nodes ranked by the harm that each does to them. */
#include "core/graph/query.h"
#include "passes/measure/blame/diagnosis.h"
#include "tui/commands/measuring.h"
#include "tui/views/actions.h"
#include "tui/views/detail.h"
#include "tui/views/widgets.h"

#include <math.h>

enum { FIGURE_WIDTH = 8, SIDE_WIDTH = 11, OP_WIDTH = 14, OUTPUTS_SHOWN = 4 };

static size_t count(const mt_app *app)
{
    const mt_measurement *measurement = mt_app_measurement(app);
    return measurement ? measurement->culprits.count : 0;
}

static const mt_node *culprit(const mt_app *app, size_t row)
{
    const mt_measurement *measurement = mt_app_measurement(app);
    return mt_graph_node(measurement->graph, measurement->culprits.items[row]);
}

static const char *label(mt_app *app, size_t row)
{
    return mt_display_name(mt_app_measurement(app)->graph, culprit(app, row));
}

/* With one, each error has a second column. A preview has none. */
static const mt_measurement *counterpart_of(const mt_app *app)
{
    return mt_app_measurement(app) == app->session->measurement ? app->session->counterpart : NULL;
}

static const char *side_of(const mt_measurement *measurement)
{
    return measurement->provider ? "real" : "predicted";
}

static double counterpart_error(const mt_app *app, const mt_value *value)
{
    const mt_measured *measured = value ? counterpart_of(app)->values[value->id] : NULL;
    return measured ? measured->error : NAN;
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
    const mt_measurement *other = counterpart_of(app);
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
                        mt_error_cell(counterpart_error(app, output)).chars);
        mt_put(&page->pen, MT_PLAIN, output->name);
    }
    if (main->output_count > OUTPUTS_SHOWN)
        mt_putf(mt_page_line(page), MT_DIM, "the worst of all %u outputs: %s", main->output_count,
                mt_error_cell(measurement->output_error).chars);
    const mt_value *bad = mt_graph_value(graph, measurement->first_bad);
    mt_put_left(mt_page_line(page), 9, MT_DIM, "first bad");
    mt_put(&page->pen, bad ? MT_BAD : MT_GOOD, bad ? bad->name : "none is off by more than 5%");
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

static void put_row(mt_app *app, mt_pen pen, size_t row, mt_words names, int name_width)
{
    const mt_node *node = culprit(app, row);
    const mt_measured *measured = mt_app_measured(app, mt_measured_output(mt_app_measurement(app), node));
    double added = measured ? measured->added_error : NAN, error = measured ? measured->error : NAN;
    double harm = measured ? measured->harm : NAN;
    mt_put_right(&pen, FIGURE_WIDTH, mt_error_style(harm) | MT_BOLD, mt_error_cell(harm).chars);
    mt_put_right(&pen, FIGURE_WIDTH, mt_error_style(added), mt_error_cell(added).chars);
    mt_put_right(&pen, FIGURE_WIDTH, mt_error_style(error), mt_error_cell(error).chars);
    if (counterpart_of(app)) {
        double other = counterpart_error(app, mt_measured_output(mt_app_measurement(app), node));
        mt_put_right(&pen, SIDE_WIDTH, mt_error_style(other), mt_error_cell(other).chars);
    }
    pen.x++;
    mt_put_left(&pen, OP_WIDTH, MT_PLAIN, node->op);
    mt_put(&pen, MT_PLAIN, mt_shorten(&app->frame, label(app, row), names.items, names.count, name_width));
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
    mt_box side = mt_split(&box, box.height / 3);
    mt_page page = mt_pane_begin(
        box,
        measurement->as ? mt_arena_printf(&app->frame, "Measured, as %s", mt_dtype_name(measurement->as))
                        : "Measured",
        0);
    put_summary(app, &page, measurement);
    mt_box_take_top(&box, page.line + 1);
    mt_pen heads = mt_pen_at(mt_box_take_top(&box, 1), 0);
    heads.x++;
    mt_put_right(&heads, FIGURE_WIDTH, MT_DIM | MT_UNDERLINED, "harm");
    mt_put_right(&heads, FIGURE_WIDTH, MT_DIM | MT_UNDERLINED, "adds");
    mt_put_right(&heads, FIGURE_WIDTH, MT_DIM | MT_UNDERLINED, "error");
    if (counterpart_of(app))
        mt_put_right(&heads, SIDE_WIDTH, MT_DIM | MT_UNDERLINED, side_of(counterpart_of(app)));
    heads.x++;
    mt_put_left(&heads, OP_WIDTH, MT_DIM | MT_UNDERLINED, "operator");
    int rows = mt_list_fit(app, box, count(app)), name_width = mt_pen_room(&heads);
    mt_put(&heads, MT_DIM | MT_UNDERLINED, "node");
    const mt_list *list = &app->lists[MT_VIEW_MEASURED];
    mt_words names = {0};
    for (size_t row = list->top; row < list->top + (size_t)rows; row++)
        MT_PUSH(&app->frame, names, label(app, row));
    for (int line = 0; line < rows; line++)
        put_row(app, mt_list_pen(app, line), list->top + (size_t)line, names, name_width);

    const mt_node *node = count(app) ? culprit(app, list->cursor) : NULL;
    page = mt_pane_begin(side, node ? mt_detail_title(node, side.width) : "No node adds an error",
                         app->detail_scroll);
    if (node)
        mt_detail_node(app, &page, measurement->graph, node);
    mt_pane_end(app, &page);
}

static bool act(mt_app *app, mt_action action)
{
    size_t cursor = app->lists[MT_VIEW_MEASURED].cursor;
    return action == MT_DO_CHOOSE && cursor < count(app) &&
           mt_app_jump(app, mt_spot_of_node(&app->display.outline, culprit(app, cursor)->id));
}

const mt_view mt_measured_view = {
    .title = "Measured",
    .opener = MT_DO_MEASURED,
    .choose_hint = "go to node",
    .hints = {MT_DO_CHOOSE, MT_DO_FIRST_BAD, MT_DO_MEASURE, MT_DO_TUNE, MT_DO_BACKEND, MT_DO_REPORT,
              MT_DO_SEARCH, MT_DO_CLOSE, MT_DO_HELP},
    .draw = draw,
    .act = act,
    .count = count,
    .label = label,
};
