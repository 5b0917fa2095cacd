/* The weights, ranked by what the target would do to them. */
#include "core/graph/query.h"
#include "passes/select.h"
#include "tui/views/actions.h"
#include "tui/views/detail.h"
#include "tui/views/run.h"
#include "tui/views/sheet.h"
#include "tui/views/widgets.h"

#include <math.h>

enum { FIGURE_WIDTH = 8, STACKED_HEIGHT = 10, READERS_SHOWN = 6 };

enum {
    BY_DAMAGE,
    BY_FILE,
    BY_NAME,
    BY_TYPE,
    BY_SIZE,
    BY_PEAK,
    BY_OVERFLOW,
    BY_UNDERFLOW
}; /* the columns, from 1 */

static const mt_column columns[] = {{"", 1, mt_whole_cell, true},
                                    {"name"},
                                    {"type", MT_WEIGHT_FORMAT_WIDTH},
                                    {"size", FIGURE_WIDTH, mt_bytes_cell},
                                    {"peak", FIGURE_WIDTH, mt_error_cell},
                                    {"overflow", FIGURE_WIDTH + 1, mt_share_cell},
                                    {"to zero", FIGURE_WIDTH, mt_share_cell},
                                    {0}};

static size_t count(const mt_app *app)
{
    return app->display.analysis.weights ? app->display.analysis.weights->rows.count : 0;
}

static mt_cell cell(mt_app *app, size_t item, size_t column)
{
    const mt_weight_row *row = &app->display.analysis.weights->rows.items[item];
    const mt_tensor *tensor = row->value->tensor;
    bool wild = !row->is_mask && (row->nonfinite || row->loss.overflow),
         faint = row->loss.underflow > row->elements / 100;
    switch (column + 1) {
    case BY_FILE:
        return (mt_cell){row->value->id, wild ? MT_BAD : MT_RISKY,
                         wild || faint ? mt_severity_glyph(wild ? MT_ERROR : MT_WARNING) : ""};
    case BY_NAME:
        return (mt_cell){.text = row->value->name};
    case BY_TYPE:
        return (mt_cell){0, mt_dtype_style(tensor->dtype),
                         row->format ? row->format : mt_dtype_name(tensor->dtype)};
    case BY_SIZE:
        return (mt_cell){(double)row->bytes, MT_DIM};
    case BY_PEAK:
        return row->is_mask     ? (mt_cell){NAN, MT_PLAIN, "mask"}
               : row->nonfinite ? (mt_cell){INFINITY, MT_BAD, "inf/NaN"}
                                : (mt_cell){row->peak, wild ? MT_BAD : MT_PLAIN};
    case BY_OVERFLOW:
        return (mt_cell){(double)row->loss.overflow / (double)row->elements,
                         row->loss.overflow ? MT_BAD : MT_DIM};
    default:
        return (mt_cell){(double)row->loss.underflow / (double)row->elements, faint ? MT_RISKY : MT_DIM};
    }
}

static mt_sheet sheet_of(const mt_app *app)
{
    return (mt_sheet){columns, count(app), cell, app->states[MT_VIEW_WEIGHTS], app->session->target};
}

static const char *label(mt_app *app, size_t row)
{
    return mt_sheet_name(app, sheet_of(app), row);
}

static const mt_value *selected_weight(mt_app *app)
{
    size_t item = mt_sheet_selected(app, sheet_of(app));
    return item < count(app) ? app->display.analysis.weights->rows.items[item].value : NULL;
}

static mt_value_id selected(mt_app *app)
{
    return selected_weight(app) ? selected_weight(app)->id : MT_NONE;
}

static void draw_weight(mt_app *app, mt_box box, const mt_weight_row *row)
{
    const mt_value *weight = row->value;
    const mt_graph *graph = app->display.graph;
    mt_page page = mt_pane_begin(box, "Weight", app->detail_scroll);
    mt_page_line(&page);
    mt_page_wrap(&page, MT_BOLD, 0, weight->name);
    mt_put_type(&app->frame, mt_page_line(&page), weight->type);
    mt_putf(&page.pen, MT_DIM, " %s", mt_shape_text(&app->frame, weight->type));
    if (row->decoded) {
        mt_putf(mt_page_line(&page), MT_PLAIN, "decoded: min %s  max %s", mt_number_text(row->min).chars,
                mt_number_text(row->max).chars);
        mt_histogram_draw(&page, row->decoded, row->loss, MT_F32,
                          mt_weight_trial_dtype(MT_F32, app->session->target));
    } else {
        mt_detail_weight(app, &page, graph, weight);
    }
    mt_page_heading(&page, weight->use_count ? "Read by" : "Nothing reads it");
    for (size_t i = 0; i < weight->use_count && i < READERS_SHOWN; i++) {
        mt_page_line(&page);
        mt_page_wrap(&page, MT_PLAIN, 2,
                     mt_node_label(&app->frame, graph, mt_graph_node(graph, weight->uses[i].node)));
    }
    if (weight->use_count > READERS_SHOWN)
        mt_putf(mt_page_line(&page), MT_DIM, "and %u more", weight->use_count - READERS_SHOWN);
    mt_pane_end(app, &page);
}

static void draw(mt_app *app, mt_box box)
{
    const mt_analysis *analysis = &app->display.analysis;
    mt_weight_table *table = analysis->weights;
    if (!count(app)) {
        if (!table && analysis->stopped)
            mt_draw_empty(app, box, "The scan was stopped.", MT_DO_REDRAW, "resumes it");
        else
            mt_draw_empty(app, box,
                          table ? "This model has no float or quantised weights." : "Scanning the weights…",
                          MT_DO_CLOSE, "goes back to the graph");
        return;
    }
    mt_box side = mt_split(&box, STACKED_HEIGHT);
    mt_dtype target = app->session->target;
    size_t by = sheet_of(app).sorting->column;
    mt_pen title = mt_box_rule(&box);
    mt_put(&title, MT_BOLD, " Weights ");
    mt_putf(&title, MT_DIM, "%zu, by %s, in %s ", count(app),
            by == BY_DAMAGE ? "damage"
            : by == BY_FILE ? "file order"
                            : columns[by - 1].head,
            target ? mt_dtype_name(target) : "f16 or their own type");
    mt_sheet_draw(app, box, sheet_of(app));
    draw_weight(app, side, &table->rows.items[mt_sheet_selected(app, sheet_of(app))]);
}

static void next_order(mt_app *app)
{
    static const size_t after[BY_UNDERFLOW + 1] = {
        [BY_DAMAGE] = BY_SIZE, [BY_SIZE] = BY_PEAK, [BY_PEAK] = BY_NAME, [BY_NAME] = BY_FILE};
    mt_sorting *sorting = sheet_of(app).sorting;
    mt_sorting_forget(sorting);
    *sorting = (mt_sorting){.column = after[sorting->column]};
    mt_app_select(app, 0);
}

static bool act(mt_app *app, mt_action action)
{
    const mt_value *weight = selected_weight(app);
    if (!weight)
        return false;
    if (action == MT_DO_SORT) {
        next_order(app);
    } else if (action == MT_DO_FORMATS) {
        const char *name = mt_quote(&app->work, mt_value_operand(&app->work, app->display.graph, weight));
        mt_app_run(app, mt_arena_printf(&app->work, "weights %s%s", *name == '-' ? "-- " : "", name));
    } else if (action != MT_DO_CHOOSE) {
        return mt_sheet_act(app, sheet_of(app), action);
    } else if (!mt_app_jump(app, mt_spot_of_value(&app->display.outline, weight->id))) {
        mt_app_say(app, MT_PLAIN, "No node reads this weight.");
    }
    return true;
}

const mt_view mt_weights_view = {
    .title = "Weights",
    .opener = MT_DO_WEIGHTS,
    .context = MT_KEYS_WEIGHTS,
    .choose_hint = "go to reader",
    .hints = {MT_DO_CHOOSE, MT_DO_NUMBERS, MT_DO_TARGET, MT_DO_SORT, MT_DO_FORMATS, MT_DO_SEARCH, MT_DO_CLOSE,
              MT_DO_HELP},
    .state_size = sizeof(mt_sorting),
    .release = mt_sheet_forget,
    .forget = mt_sheet_forget,
    .draw = draw,
    .act = act,
    .count = count,
    .label = label,
    .selected = selected,
};
