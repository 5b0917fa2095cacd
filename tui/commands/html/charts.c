#include "tui/commands/html/charts.h"

#include "core/graph/order.h"
#include "core/graph/query.h"
#include "tui/commands/html/html.h"

#include <math.h>

/* In the units of the picture. Beyond MOST_BARS values, a bar shows the worst of several neighbours. */
enum { LEFT = 56, TOP = 26, WIDTH = 900, HEIGHT = 180, BOTTOM = 26, MOST_BARS = 450, WIDEST_BAR = 40 };
enum { MOST_DECADES = 12, MOST_TICKS = 6 };

typedef struct {
    const mt_value *value;
    const mt_measured *measured;
    uint32_t node_number;
} point;

typedef MT_LIST(point) point_list;

typedef struct {
    const char *title, *noun;
    double (*figure)(const mt_measured *measured); /* NaN for none */
    bool (*is_bad)(const mt_measured *measured);
    double limit; /* drawn as a line; or 0 */
    const char *limit_label;
} chart;

typedef struct {
    double low, high; /* powers of ten */
} axis;

static double height_on(axis y, double figure)
{
    return HEIGHT * fmin(1, fmax(0, (log10(figure) - y.low) / (y.high - y.low)));
}

static point_list worst_of_each_bar(mt_arena *arena, const chart *what, point_list all)
{
    point_list bars = {0};
    size_t count = all.count < MOST_BARS ? all.count : MOST_BARS;
    for (size_t bar = 0; bar < count; bar++) {
        point worst = all.items[bar * all.count / count];
        for (size_t i = bar * all.count / count; i < (bar + 1) * all.count / count; i++) {
            const mt_measured *next = all.items[i].measured;
            int graver = what->is_bad(next) - what->is_bad(worst.measured);
            if (graver > 0 || (!graver && !(what->figure(next) <= what->figure(worst.measured)) &&
                               !isnan(what->figure(next))))
                worst = all.items[i];
        }
        MT_PUSH(arena, bars, worst);
    }
    return bars;
}

/* It ends a few decades above the limit: a mask of 3e38 must not flatten the rest. */
static axis axis_for(const chart *what, point_list bars)
{
    double least = what->limit ? what->limit : INFINITY, most = what->limit;
    for (size_t i = 0; i < bars.count; i++) {
        double figure = what->figure(bars.items[i].measured);
        if (figure > 0 && (isfinite(figure) || what->limit)) {
            least = fmin(least, figure);
            most = fmax(most, figure);
        }
    }
    if (!most)
        return (axis){-1, 1};
    double high = floor(log10(what->limit ? fmin(most, 100 * what->limit) : most)) + 1;
    return (axis){fmax(ceil(log10(least)) - 1, high - MOST_DECADES), high};
}

static void add_level(mt_text *page, const char *class, double height)
{
    mt_text_printf(page, "<path class=\"%s\" d=\"M%d %.1fh%d\"/>", class, LEFT, TOP + HEIGHT - height, WIDTH);
}

static void add_label(mt_text *page, double x, double y, const char *anchor, const char *text)
{
    mt_text_printf(page, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    mt_html(page, "{}</text>\n", text);
}

static void add_bars(mt_text *page, const chart *what, point_list bars, axis y)
{
    double step = fmin(WIDEST_BAR, (double)WIDTH / (double)bars.count);
    size_t label_every = (size_t)ceil((double)WIDTH / 10 / step);
    for (size_t i = 0; i < bars.count; i++) {
        const point *at = &bars.items[i];
        double figure = what->figure(at->measured), x = LEFT + step * (double)i;
        if (i % label_every == 0)
            add_label(page, x, TOP + HEIGHT + 17, "start",
                      mt_arena_printf(page->arena, "#%u", at->node_number));
        if (isnan(figure))
            continue;
        double height = fmax(1, height_on(y, figure));
        mt_text_printf(page, "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\">",
                       what->is_bad(at->measured) ? "bad"
                       : at->measured->rounded_to ? "narrow"
                                                  : "wide",
                       x, TOP + HEIGHT - height, step > 4 ? step - 1 : step, height);
        mt_html(page, "<title>{}: {} {}</title></rect>\n", at->value->name, what->noun,
                mt_number_text(figure).chars);
    }
}

static void add_chart(mt_text *page, const chart *what, point_list all)
{
    point_list bars = worst_of_each_bar(page->arena, what, all);
    axis y = axis_for(what, bars);
    mt_html(page, "<figure><figcaption>{}</figcaption><svg role=\"img\" aria-label=\"{}\"", what->title,
            what->title);
    mt_text_printf(page, " viewBox=\"0 0 %d %d\">\n", LEFT + WIDTH, TOP + HEIGHT + BOTTOM);
    for (int power = (int)y.high; power >= y.low; power -= (int)ceil((y.high - y.low) / MOST_TICKS)) {
        double tick = pow(10, power), height = height_on(y, tick);
        add_level(page, "grid", height);
        add_label(page, LEFT - 6, TOP + HEIGHT - height + 4, "end", mt_number_text(tick).chars);
    }
    add_bars(page, what, bars, y);
    if (what->limit) {
        add_level(page, "limit", height_on(y, what->limit));
        add_label(page, LEFT + WIDTH, TOP - 8, "end",
                  mt_arena_printf(page->arena, "- - -  %s", what->limit_label));
    }
    mt_text_add(page, "</svg></figure>\n");
}

static double error_of(const mt_measured *measured)
{
    return measured->error;
}

static bool is_far_off(const mt_measured *measured)
{
    return measured->error > MT_BAD_ERROR;
}

static double peak_of(const mt_measured *measured)
{
    double own = measured->min <= measured->max ? fmax(-measured->min, measured->max) : NAN;
    return fmax(own, measured->reference_peak);
}

static bool overflows(const mt_measured *measured)
{
    return measured->loss.overflow != 0;
}

void mt_html_charts(mt_text *page, const mt_measurement *measurement)
{
    const mt_graph *graph = measurement->graph;
    mt_numbering order = mt_number_nodes(page->arena, graph);
    point_list all = {0};
    const mt_dtype_info *narrowest = NULL;
    for (uint32_t number = 0; number < order.count; number++) {
        const mt_value *value = mt_measured_output(measurement, mt_graph_node(graph, order.nodes[number]));
        if (!value || value->tensor)
            continue;
        const mt_measured *measured = measurement->values[value->id];
        MT_PUSH(page->arena, all, (point){value, measured, number});
        const mt_dtype_info *type = mt_dtype_row(measured->rounded_to);
        if (mt_dtype_is_half(measured->rounded_to) && (!narrowest || type->max < narrowest->max))
            narrowest = type;
    }
    if (!all.count)
        return;
    add_chart(page,
              &(chart){"Error of each node's result (relative L2)", "error", error_of, is_far_off,
                       MT_BAD_ERROR, mt_arena_printf(page->arena, "%g%% off", 100 * MT_BAD_ERROR)},
              all);
    chart range = {"Largest magnitude of each node's result, here or in the reference", "peak", peak_of,
                   overflows};
    if (narrowest && narrowest->max < mt_dtype_row(MT_BF16)->max) {
        range.limit = narrowest->max;
        range.limit_label = mt_arena_printf(page->arena, "%s ends at %g", narrowest->name, narrowest->max);
    }
    add_chart(page, &range, all);
    mt_html(
        page,
        "<p class=\"dim\"><b class=\"narrow\">■</b> rounded to a narrow type, <b class=\"wide\">■</b> wide, "
        "<b class=\"bad\">■</b> far off or overflowing. Nodes are in the order of the file{}. Point at a "
        "bar for its name.</p>\n",
        all.count > MOST_BARS ? ", and a bar is the worst of several" : "");
}
