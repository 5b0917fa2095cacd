#include "tui/commands/histogram.h"

#include <inttypes.h>
#include <math.h>

enum { HISTOGRAM_ROWS = 20, BAR_WIDTH = 30, TAIL_EXPONENT = -28 };

/* What the target does to the magnitudes from `least` to `most`. */
static const char *fate_in(mt_dtype target, double least, double most)
{
    if (mt_overflows(target, most))
        return mt_overflows(target, least) ? "overflow" : "some overflow";
    if (mt_underflows(target, least))
        return mt_underflows(target, most) ? "become 0" : "some become 0";
    return most <= mt_dtype_row(target)->min_normal ? "subnormal" : NULL;
}

void mt_say_histogram(const mt_call *call, const mt_stats *stats, mt_dtype target)
{
    int first = 0, last = MT_HISTOGRAM_BINS - 1;
    while (first <= last && !stats->histogram[first])
        first++;
    while (first <= last && !stats->histogram[last])
        last--;
    if (first > last || stats->count == 1)
        return;

    /* Dead weights trail off to 2^-149. All that even f16 flushes may share the last row. */
    int tail = MT_HISTOGRAM_BIAS + TAIL_EXPONENT;
    int lowest = first < tail && last - tail >= HISTOGRAM_ROWS ? tail : first;
    int step = (last - lowest) / HISTOGRAM_ROWS + 1, last_row = (last - lowest) / step;
    uint64_t counts[HISTOGRAM_ROWS] = {0}, tallest = 1;
    for (int bin = first; bin <= last; bin++) {
        uint64_t *count = &counts[bin < lowest ? last_row : (last - bin) / step];
        *count += stats->histogram[bin];
        tallest = *count > tallest ? *count : tallest;
    }

    static const char bar[BAR_WIDTH + 1] = "##############################";
    mt_table table = {.reply = call->reply, .right = 0x7};
    mt_table_row(&table, "magnitudes up to\t\tcount");
    for (int row = 0, bin = last; row <= last_row; row++, bin -= step) {
        int exponent = bin + 1 - MT_HISTOGRAM_BIAS;
        double top = ldexp(1, exponent), bottom = nextafter(ldexp(1, exponent - step), INFINITY);
        double least = row == last_row ? stats->min_magnitude : bottom,
               most = row ? top : mt_stats_peak(stats);
        const char *fate = target && counts[row] ? fate_in(target, least, most) : NULL;
        int length = (int)ceil(BAR_WIDTH * (double)counts[row] / (double)tallest);
        mt_table_row(&table, "%s\t2^%d\t%" PRIu64 "\t%.*s\t%s", mt_number_text(top).chars, exponent,
                     counts[row], length, bar,
                     fate ? mt_arena_printf(call->arena, "%s in %s", fate, mt_dtype_name(target)) : "");
    }
    mt_say_blank(call->reply);
    mt_table_end(&table);
}

void mt_json_histogram(json_t *object, const mt_stats *stats)
{
    json_t *list = mt_json_array(object, "histogram");
    for (int bin = 0; bin < MT_HISTOGRAM_BINS; bin++) {
        if (!stats->histogram[bin])
            continue;
        json_t *entry = mt_json_object(list, NULL);
        mt_json_int(entry, "log2_up_to", bin + 1 - MT_HISTOGRAM_BIAS);
        mt_json_count(entry, "count", stats->histogram[bin]);
    }
}
