/* Magnitudes by exponent, with a type's range under them: what will not fit shows at a glance. */
#include "tui/views/detail.h"
#include "tui/views/widgets.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    HEIGHT = 3,
    MOST_COLUMNS = 200,
    NEARBY = 24 /* binades: a range's end farther than this is off the axis */
};

/* Exponents: bin E holds the magnitudes in (2^E, 2^(E+1)]. */
typedef struct {
    int low, high;   /* on the axis, both included */
    int first, last; /* the type's least and greatest bins that do not round to zero or overflow whole */
    int per_column, stretch; /* bins in a column, and cells for a column */
    int columns;
} axis;

static uint64_t bin(const mt_stats *stats, int exponent)
{
    int index = exponent + MT_HISTOGRAM_BIAS;
    return index >= 0 && index < MT_HISTOGRAM_BINS ? stats->histogram[index] : 0;
}

static axis make_axis(const mt_stats *stats, mt_dtype trial_dtype, int width)
{
    const mt_dtype_info *type = mt_dtype_row(trial_dtype);
    axis x = {.low = MT_HISTOGRAM_BINS,
              .high = -MT_HISTOGRAM_BINS,
              .first = ilogb(type->min_positive) - 1,
              .last = ilogb(type->max)};
    for (int exponent = -MT_HISTOGRAM_BIAS; exponent <= MT_HISTOGRAM_BIAS + 1; exponent++)
        if (bin(stats, exponent)) {
            x.low = exponent < x.low ? exponent : x.low;
            x.high = exponent;
        }
    bool wide_type = x.last - x.first > 3 * NEARBY;
    x.low = (wide_type && x.first < x.low - NEARBY ? x.low - 3 : x.first < x.low ? x.first : x.low) - 1;
    x.high = (wide_type && x.last > x.high + NEARBY ? x.high + 3 : x.last > x.high ? x.last : x.high) + 1;
    width = mt_clamp(width, 3, MOST_COLUMNS);
    int bins = x.high - x.low + 1;
    x.per_column = bins <= width ? 1 : (bins + width - 3) / (width - 2);
    x.low -=
        ((x.low - x.last - 1) % x.per_column + x.per_column) % x.per_column; /* overflow begins a column */
    x.columns = (x.high - x.low) / x.per_column + 1;
    x.stretch = mt_clamp(width / x.columns, 1, 3);
    return x;
}

static int cell_of(const axis *x, int exponent)
{
    return mt_clamp((exponent - x->low) / x->per_column, 0, x->columns - 1) * x->stretch;
}

/* Heights follow the root of the count, so that a few outliers still show. */
static void draw_bars(mt_page *page, const axis *x, const mt_stats *stats, mt_loss loss, mt_dtype dtype)
{
    static const char *const eighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    uint64_t counts[MOST_COLUMNS + 2] = {0}, most = 1;
    int columns = mt_clamp(x->columns, 0, (int)MT_COUNT(counts)), top_column = 0;
    for (int column = 0; column < columns; column++) {
        for (int i = 0; i < x->per_column; i++)
            counts[column] += bin(stats, x->low + column * x->per_column + i);
        most = counts[column] > most ? counts[column] : most;
        top_column = counts[column] ? column : top_column;
    }
    for (int row = HEIGHT - 1; row >= 0; row--) {
        mt_pen *pen = mt_page_line(page);
        for (int column = 0; column < columns; column++) {
            int exponent = x->low + column * x->per_column;
            int height = (int)ceil(8 * HEIGHT * sqrt((double)counts[column] / (double)most));
            mt_style style = exponent > x->last || (loss.overflow && column == top_column) ? MT_BAD
                             : exponent + x->per_column <= x->first                        ? MT_RISKY
                                                                    : mt_dtype_style(dtype);
            if (!counts[column] && row == 0)
                mt_put_repeated(pen, MT_LINE, "·", x->stretch);
            else
                mt_put_repeated(pen, style, eighths[mt_clamp(height - 8 * row, 0, 8)], x->stretch);
        }
    }
}

static void draw_range(mt_page *page, const axis *x, mt_dtype trial_dtype)
{
    const mt_dtype_info *type = mt_dtype_row(trial_dtype);
    int from = cell_of(x, x->first), to = cell_of(x, x->last) + x->stretch - 1;
    mt_style style = mt_dtype_style(trial_dtype);
    mt_pen pen = *mt_page_line(page);
    pen.x += from;
    mt_pen label = pen;
    mt_put(&pen, style, x->first < x->low ? "←" : "└");
    mt_put_repeated(&pen, style, "─", to - from - 1);
    mt_put(&pen, style, x->last > x->high ? "→" : "┘");
    label.x += mt_clamp((to - from - (int)strlen(type->name) - 1) / 2, 1, MOST_COLUMNS);
    mt_putf(&label, style | MT_BOLD, " %s ", type->name);

    mt_short_text least = mt_brief_text(x->first < x->low ? ldexp(1, x->low) : type->min_positive);
    mt_short_text most = mt_brief_text(x->last > x->high ? ldexp(1, x->high + 1) : type->max);
    pen = *mt_page_line(page);
    int start = pen.x, right = to + 1 - (int)strlen(most.chars);
    pen.x += mt_clamp(right - 1 - (int)strlen(least.chars), 0, from);
    mt_put(&pen, MT_DIM, least.chars);
    pen.x = start + right > pen.x ? start + right : pen.x + 1;
    mt_put(&pen, MT_DIM, most.chars);
}

static void put_loss(mt_page *page, mt_severity severity, uint64_t count, uint64_t total, const char *what,
                     mt_dtype in)
{
    if (!count)
        return;
    char text[120];
    snprintf(text, sizeof text, "%s %" PRIu64 " (%s) %s%s", mt_severity_glyph(severity), count,
             mt_percent_text((double)count / (double)total).chars, what, in ? mt_dtype_name(in) : "");
    mt_page_line(page);
    mt_page_wrap(page, mt_severity_style(severity), 2, text);
}

void mt_histogram_draw(mt_page *page, const mt_stats *stats, mt_loss loss, mt_dtype dtype,
                       mt_dtype trial_dtype)
{
    if (mt_stats_peak(stats) > 0) {
        axis x = make_axis(stats, trial_dtype, page->box.width);
        draw_bars(page, &x, stats, loss, dtype);
        draw_range(page, &x, trial_dtype);
    }
    put_loss(page, MT_ERROR, stats->nan, stats->count, "NaN", MT_UNKNOWN);
    put_loss(page, MT_ERROR, stats->inf, stats->count, "infinite", MT_UNKNOWN);
    put_loss(page, MT_ERROR, loss.overflow, stats->count, "overflow ", trial_dtype);
    put_loss(page, MT_WARNING, loss.underflow, stats->count, "become zero in ", trial_dtype);
}
