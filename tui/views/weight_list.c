/* The float weights, ranked by what the target would do to them. */
#include "core/graph/query.h"
#include "passes/select.h"
#include "tui/views/actions.h"
#include "tui/views/detail.h"
#include "tui/views/run.h"
#include "tui/views/widgets.h"

enum { TYPE_WIDTH = 8, FIGURE_WIDTH = 8, STACKED_HEIGHT = 10, READERS_SHOWN = 6 };

static mt_weight_order *order_of(const mt_app *app)
{
    return app->states[MT_VIEW_WEIGHTS];
}

static size_t count(const mt_app *app)
{
    return app->display.analysis.weights ? app->display.analysis.weights->rows.count : 0;
}

static const char *label(mt_app *app, size_t row)
{
    return app->display.analysis.weights->rows.items[row].value->name;
}

static void put_share(mt_pen *pen, mt_style style, uint64_t part, const mt_weight_row *row)
{
    mt_put_right(pen, FIGURE_WIDTH, part ? style : MT_DIM,
                 part ? mt_percent_text((double)part / (double)row->value->tensor->count).chars : "-");
}

static void put_row(mt_pen pen, const mt_weight_row *row, const char *name, int name_width)
{
    mt_dtype dtype = row->value->tensor->dtype;
    bool wild = !row->is_mask && (row->nonfinite || row->loss.overflow),
         faint = row->loss.underflow > row->value->tensor->count / 100;
    mt_put_left(&pen, 1, wild ? MT_BAD : MT_RISKY,
                wild    ? mt_severity_glyph(MT_ERROR)
                : faint ? mt_severity_glyph(MT_WARNING)
                        : "");
    mt_put_left(&pen, name_width, MT_PLAIN, name);
    mt_put_left(&pen, TYPE_WIDTH, mt_dtype_style(dtype), mt_dtype_name(dtype));
    mt_put_right(&pen, FIGURE_WIDTH, MT_DIM, mt_bytes_text(row->bytes).chars);
    mt_put_right(&pen, FIGURE_WIDTH, wild ? MT_BAD : MT_PLAIN,
                 row->is_mask     ? "mask"
                 : row->nonfinite ? "inf/NaN"
                                  : mt_brief_text(row->peak).chars);
    put_share(&pen, MT_BAD, row->loss.overflow, row);
    put_share(&pen, faint ? MT_RISKY : MT_DIM, row->loss.underflow, row);
}

static void put_heads(mt_pen pen, int name_width)
{
    static const char *const figures[] = {"size", "peak", "overflow", "to zero"};
    pen.x += 3;
    mt_put_left(&pen, name_width, MT_DIM | MT_UNDERLINED, "name");
    mt_put_left(&pen, TYPE_WIDTH, MT_DIM | MT_UNDERLINED, "type");
    for (size_t i = 0; i < MT_COUNT(figures); i++)
        mt_put_right(&pen, FIGURE_WIDTH, MT_DIM | MT_UNDERLINED, figures[i]);
}

static void draw_weight(mt_app *app, mt_box box, const mt_value *weight)
{
    const mt_graph *graph = app->display.graph;
    mt_page page = mt_pane_begin(box, "Weight", app->detail_scroll);
    mt_page_line(&page);
    mt_page_wrap(&page, MT_BOLD, 0, weight->name);
    mt_put_type(&app->frame, mt_page_line(&page), weight->type);
    mt_putf(&page.pen, MT_DIM, " %s", mt_shape_text(&app->frame, weight->type));
    mt_detail_weight(app, &page, graph, weight);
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
            mt_draw_empty(app, box, table ? "This model has no float weights." : "Scanning the weights…",
                          MT_DO_CLOSE, "goes back to the graph");
        return;
    }
    if (table->order != *order_of(app))
        mt_weight_table_sort(table, *order_of(app));
    mt_box side = mt_split(&box, STACKED_HEIGHT);
    mt_dtype target = app->session->target;
    mt_pen title = mt_box_rule(&box);
    mt_put(&title, MT_BOLD, " Weights ");
    mt_putf(&title, MT_DIM, "%zu, by %s, in %s ", count(app), mt_weight_order_name(table->order),
            target ? mt_dtype_name(target) : "f16 or their own type");
    int name_width = mt_clamp(box.width - 4 - (TYPE_WIDTH + 1) - 4 * (FIGURE_WIDTH + 1), 8, 70);
    put_heads(mt_pen_at(mt_box_take_top(&box, 1), 0), name_width);

    size_t rows = (size_t)mt_list_fit(app, box, count(app));
    const mt_list *list = &app->lists[MT_VIEW_WEIGHTS];
    const char **names = MT_NEW_ARRAY(&app->frame, const char *, rows + 1);
    for (size_t i = 0; i < rows; i++)
        names[i] = label(app, list->top + i);
    for (size_t i = 0; i < rows; i++)
        put_row(mt_list_pen(app, (int)i), &table->rows.items[list->top + i],
                mt_shorten(&app->frame, names[i], names, rows, name_width), name_width);
    draw_weight(app, side, table->rows.items[list->cursor].value);
}

static bool act(mt_app *app, mt_action action)
{
    size_t *cursor = &app->lists[MT_VIEW_WEIGHTS].cursor;
    if (*cursor >= count(app))
        return false;
    const mt_value *weight = app->display.analysis.weights->rows.items[*cursor].value;
    if (action == MT_DO_SORT) {
        *order_of(app) = (mt_weight_order)((*order_of(app) + 1) % MT_WEIGHT_ORDERS);
        *cursor = 0;
    } else if (action == MT_DO_FORMATS) {
        const char *name = mt_quote(&app->work, mt_value_operand(&app->work, app->display.graph, weight));
        mt_app_run(app, mt_arena_printf(&app->work, "weights %s%s", *name == '-' ? "-- " : "", name));
    } else if (action != MT_DO_CHOOSE) {
        return false;
    } else if (!mt_app_jump(app, mt_spot_of_value(&app->display.outline, weight->id))) {
        mt_app_say(app, MT_PLAIN, "No node reads this weight.");
    }
    return true;
}

static mt_value_id selected(mt_app *app)
{
    size_t cursor = app->lists[MT_VIEW_WEIGHTS].cursor;
    return cursor < count(app) ? app->display.analysis.weights->rows.items[cursor].value->id : MT_NONE;
}

const mt_view mt_weights_view = {
    .title = "Weights",
    .opener = MT_DO_WEIGHTS,
    .context = MT_KEYS_WEIGHTS,
    .choose_hint = "go to reader",
    .hints = {MT_DO_CHOOSE, MT_DO_TARGET, MT_DO_SORT, MT_DO_FORMATS, MT_DO_SEARCH, MT_DO_CLOSE, MT_DO_HELP},
    .state_size = sizeof(mt_weight_order),
    .draw = draw,
    .act = act,
    .count = count,
    .label = label,
    .selected = selected,
};
