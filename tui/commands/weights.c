/* The `weights` command: a table of all float weights, or one of them in depth. */
#include "tui/commands/table.h"

#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "passes/hazards/hazards.h"
#include "passes/hazards/mask_weights.h"
#include "passes/select.h"
#include "tui/commands/histogram.h"
#include "tui/commands/quantised.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_VALUES = 48, VALUES_PER_ROW = 6, MOST_VALUES = 1 << 20 };

typedef struct {
    const mt_value *value;
    mt_range range;
    mt_loss loss;
    const mt_quantised_weight *quantised; /* if set, the range is that of its numbers */
    double key;                           /* the larger, the earlier */
} weight_row;

typedef MT_LIST(weight_row) weight_rows;

static weight_row row_of(const mt_value *value, mt_dtype target)
{
    weight_row row = {value, mt_tensor_range(value->tensor)};
    if (target)
        row.loss = mt_tensor_loss(value->tensor, target);
    return row;
}

static weight_row quantised_row(const mt_value *value, const mt_quantised_weight *weight)
{
    return (weight_row){value, weight->problem ? mt_range_empty() : mt_tensor_range(weight->data.numbers),
                        .quantised = weight};
}

/* "-", or "12 (0.3%)". */
static const char *share_text(mt_arena *arena, uint64_t part, uint64_t whole)
{
    if (!part)
        return "-";
    double percent = 100 * (double)part / (double)whole;
    if (percent < 0.1)
        return mt_arena_printf(arena, "%" PRIu64 " (<0.1%%)", part);
    return mt_arena_printf(arena, "%" PRIu64 " (%.*f%%)", part,
                           percent < 10 || (percent > 99 && part < whole), floor(percent * 10) / 10);
}

/* A bound of the finite elements, of which there may be none. */
static mt_short_text bound_text(double bound)
{
    return isfinite(bound) ? mt_number_text(bound) : (mt_short_text){"-"};
}

static void json_bound(json_t *object, const char *key, double bound)
{
    if (isfinite(bound))
        mt_json_number(object, key, bound);
    else
        mt_json_null(object, key);
}

static json_t *json_row(const mt_call *call, json_t *list, const weight_row *row, mt_dtype target)
{
    json_t *object = mt_json_object(list, NULL);
    if (!object)
        return NULL;
    mt_json_text(object, "name", row->value->name);
    mt_json_text(object, "scope", mt_scope_path(call->arena, call->graph, row->value->scope));
    mt_json_text(object, "dtype", mt_dtype_name(row->value->tensor->dtype));
    const mt_quantised_weight *quantised = row->quantised;
    const mt_tensor *shown = quantised && !quantised->problem ? quantised->data.numbers : row->value->tensor;
    json_t *shape = mt_json_array(object, "shape");
    for (size_t axis = 0; axis < shown->rank; axis++)
        mt_json_int(shape, NULL, shown->dims[axis]);
    if (quantised)
        mt_json_quantised(object, quantised);
    if (quantised && quantised->problem)
        return object;
    mt_json_count(object, "count", row->range.count);
    json_bound(object, "min", row->range.min);
    json_bound(object, "max", row->range.max);
    json_bound(object, "min_magnitude", row->range.min_magnitude);
    mt_json_count(object, "nan", row->range.nan);
    mt_json_count(object, "inf", row->range.inf);
    mt_json_count(object, "zero", row->range.zero);
    if (target) {
        mt_json_count(object, "overflow", row->loss.overflow);
        mt_json_count(object, "underflow", row->loss.underflow);
    }
    return object;
}

/* ---- All weights */

static int by_key(const void *left, const void *right)
{
    const weight_row *a = left, *b = right;
    if (a->key != b->key)
        return a->key > b->key ? -1 : 1;
    return (a->value->id > b->value->id) - (a->value->id < b->value->id);
}

static int by_name(const void *left, const void *right)
{
    const weight_row *a = left, *b = right;
    int order = strcmp(a->value->name, b->value->name);
    return order ? order : by_key(left, right);
}

/* A mask is huge on purpose, so it comes last by damage and by peak. */
static void sort_rows(const mt_call *call, weight_rows *rows, const char *order)
{
    if (!order || !rows->count)
        return;
    const mt_flow *flow = mt_flow_of(call->arena, call->graph);
    for (weight_row *row = rows->items; row < rows->items + rows->count; row++) {
        if (!row->quantised && mt_is_mask_weight(flow, row->value, &row->range) && strcmp(order, "size") != 0)
            row->key = -1;
        else if (strcmp(order, "damage") == 0)
            row->key = row->quantised && !row->range.nan && !row->range.inf
                           ? fmin(fmax(row->quantised->error, 0), 2)
                           : mt_damage(row->range.count, row->range.nan + row->range.inf, row->loss);
        else if (strcmp(order, "peak") == 0)
            row->key = mt_range_peak(&row->range);
        else if (strcmp(order, "size") == 0)
            row->key = (double)mt_tensor_bytes(row->value->tensor);
    }
    qsort(rows->items, rows->count, sizeof *rows->items, strcmp(order, "name") == 0 ? by_name : by_key);
}

static void say_rows(const mt_call *call, const weight_row *rows, size_t count, mt_dtype target)
{
    mt_arena *arena = call->arena;
    mt_table table = {.reply = call->reply, .right = 0x1f8};
    mt_table_row(&table, target ? "name\ttype\tshape\tmin\tmax\tzero\tNaN, inf\toverflow\tunderflow"
                                : "name\ttype\tshape\tmin\tmax\tzero\tNaN, inf");
    for (const weight_row *row = rows; row < rows + count; row++) {
        const mt_range *range = &row->range;
        const char *name = mt_value_operand(arena, call->graph, row->value);
        const char *type = mt_dtype_name(row->value->tensor->dtype),
                   *shape = mt_shape_text(arena, row->value->type);
        const char *zero = share_text(arena, range->zero, range->count);
        const char *broken = share_text(arena, range->nan + range->inf, range->count);
        mt_short_text min = bound_text(range->min), max = bound_text(range->max);
        if (target)
            mt_table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s", name, type, shape, min.chars,
                         max.chars, zero, broken, share_text(arena, row->loss.overflow, range->count),
                         share_text(arena, row->loss.underflow, range->count));
        else
            mt_table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", name, type, shape, min.chars, max.chars, zero,
                         broken);
    }
    mt_table_end(&table);
    mt_say_blank(call->reply);
}

static void say_totals(const mt_call *call, const weight_rows *rows, size_t shown, mt_dtype target)
{
    uint64_t bytes = 0;
    size_t overflowing = 0, flushing = 0;
    for (size_t i = 0; i < rows->count; i++) {
        bytes += mt_tensor_bytes(rows->items[i].value->tensor);
        overflowing += rows->items[i].loss.overflow > 0;
        flushing += rows->items[i].loss.underflow > 0;
    }
    mt_say(call->reply, "%zu float weight%s, %s%s", rows->count, mt_plural(rows->count),
           mt_bytes_text(bytes).chars,
           shown < rows->count ? mt_arena_printf(call->arena, "; the first %zu shown", shown) : "");
    if (target && rows->count)
        mt_say(call->reply, "In %s: %zu with overflow, %zu with elements flushed to zero",
               mt_dtype_name(target), overflowing, flushing);
}

static size_t rows_to_show(const mt_call *call, weight_rows *rows)
{
    sort_rows(call, rows, mt_args_text(call->args, "--sort"));
    uint64_t top = (uint64_t)mt_args_int(call->args, "--top", INT64_MAX);
    return top < rows->count ? (size_t)top : rows->count;
}

static void say_quantised_rows(const mt_call *call, const weight_row *rows, size_t count)
{
    mt_arena *arena = call->arena;
    mt_table table = {.reply = call->reply, .right = 0x78};
    mt_table_row(&table, "name\tformat\tshape\tmin\tmax\tlevels\terror");
    for (const weight_row *row = rows; row < rows + count; row++) {
        const mt_quantised_weight *weight = row->quantised;
        mt_table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", mt_value_operand(arena, call->graph, row->value),
                     mt_quant_text(arena, &weight->quant),
                     mt_shape_text(arena, mt_quant_type(arena, &weight->quant)),
                     bound_text(row->range.min).chars, bound_text(row->range.max).chars,
                     mt_levels_text(arena, weight), mt_quantised_error_text(arena, weight));
    }
    mt_table_end(&table);
    mt_say_blank(call->reply);
}

static void show_quantised(const mt_call *call)
{
    weight_rows rows = {0};
    uint64_t bytes = 0;
    MT_EACH_VALUE (value, call->graph) {
        const mt_quantised_weight *weight = mt_quantised_weight_of(call->arena, call->graph, value);
        if (weight)
            MT_PUSH(call->arena, rows, quantised_row(value, weight));
        bytes += weight ? mt_tensor_bytes(value->tensor) : 0;
    }
    size_t shown = rows_to_show(call, &rows);
    json_t *list = mt_json_array(call->reply->json, "quantised");
    for (size_t i = 0; list && i < shown; i++)
        json_row(call, list, &rows.items[i], MT_UNKNOWN);
    if (!rows.count)
        return;
    mt_say_blank(call->reply);
    if (!list && shown)
        say_quantised_rows(call, rows.items, shown);
    mt_say(call->reply, "%zu quantised weight%s, %s, by the numbers that they stand for%s", rows.count,
           mt_plural(rows.count), mt_bytes_text(bytes).chars,
           shown < rows.count ? mt_arena_printf(call->arena, "; the first %zu shown", shown) : "");
    mt_say(call->reply, MT_ESTIMATE_LEGEND);
}

static void show_all(const mt_call *call, mt_dtype target)
{
    weight_rows rows = {0};
    size_t unreadable = 0;
    mt_scan_weights(call->graph);
    MT_EACH_VALUE (value, call->graph) {
        if (mt_tensor_has_stats(value->tensor))
            MT_PUSH(call->arena, rows, row_of(value, target));
        else
            unreadable += value->tensor && mt_dtype_is_float(value->tensor->dtype);
    }
    size_t shown = rows_to_show(call, &rows);

    json_t *list = mt_json_array(call->reply->json, "weights");
    mt_json_count(call->reply->json, "unreadable", unreadable);
    for (size_t i = 0; list && i < shown; i++)
        json_row(call, list, &rows.items[i], target);
    if (!list && shown)
        say_rows(call, rows.items, shown, target);
    say_totals(call, &rows, shown, target);
    if (unreadable)
        mt_say(call->reply, "%zu more cannot be read; `check` says why", unreadable);
    show_quantised(call);
}

/* ---- One weight */

static mt_short_text error_text(double error)
{
    return error == 0 ? (mt_short_text){"exact"} : mt_number_text(error);
}

/* Each format as it is, and with the power of two that moves the peak to the top of its range. */
static void show_formats(const mt_call *call, json_t *object, const weight_row *row, mt_dtype target)
{
    const mt_tensor *tensor = row->value->tensor;
    enum { NARROW = MT_FORMAT_HALF | MT_FORMAT_FLOAT8 | MT_FORMAT_TINY };
    mt_dtype formats[MT_DTYPE_COUNT];
    mt_encoding encodings[2 * MT_DTYPE_COUNT];
    double errors[MT_COUNT(encodings)];
    size_t count = 0;
    for (const mt_format *format = NULL; (format = mt_format_next(format, NARROW));) {
        mt_dtype element = format->element;
        if (element == MT_E8M0 && row->range.min <= 0) /* it holds only what is above zero */
            continue;
        encodings[2 * count] = (mt_encoding){element, 0};
        encodings[2 * count + 1] =
            (mt_encoding){element, mt_fitting_log2_scale(element, mt_range_peak(&row->range))};
        formats[count++] = element;
    }
    mt_tensor_rounding_errors(tensor, encodings, 2 * count, errors);

    json_t *list = mt_json_array(object, "formats");
    mt_table table = {.reply = call->reply, .right = 0x3e};
    mt_table_row(&table, "format\toverflow\tunderflow\terror\tbest scale\terror then");
    for (size_t i = 0; i < count; i++) {
        mt_loss loss = mt_tensor_loss(tensor, formats[i]);
        size_t best = 2 * i + (loss.overflow || errors[2 * i + 1] < 0.99 * errors[2 * i]);
        int scale = encodings[best].log2_scale;
        mt_table_row(&table, "%s%s\t%s\t%s\t%s\t%s\t%s", mt_dtype_name(formats[i]),
                     formats[i] == target ? " *" : "", share_text(call->arena, loss.overflow, tensor->count),
                     share_text(call->arena, loss.underflow, tensor->count), error_text(errors[2 * i]).chars,
                     scale ? mt_arena_printf(call->arena, "2^%d", scale) : "1",
                     error_text(errors[best]).chars);

        json_t *entry = mt_json_object(list, NULL);
        mt_json_text(entry, "format", mt_dtype_name(formats[i]));
        mt_json_count(entry, "overflow", loss.overflow);
        mt_json_count(entry, "underflow", loss.underflow);
        mt_json_number(entry, "error", errors[2 * i]);
        mt_json_int(entry, "log2_scale", scale);
        mt_json_number(entry, "scaled_error", errors[best]);
    }
    mt_say_blank(call->reply);
    mt_table_end(&table);
    mt_say(call->reply, "Errors are relative L2, with overflow saturated.");
}

static void show_values(const mt_call *call, json_t *object, const mt_tensor *tensor)
{
    uint64_t first = (uint64_t)mt_args_int(call->args, "--from", 0);
    uint64_t wanted = (uint64_t)mt_args_int(call->args, "--top", SHOWN_VALUES);
    if (first > tensor->count) /* packed codes are fewer or more than their numbers */
        first = tensor->count;
    uint64_t end = first + (wanted < tensor->count - first ? wanted : tensor->count - first);

    json_t *list = mt_json_array(object, "values");
    for (uint64_t index = first; list && index < end; index++) {
        if (mt_dtype_is_float(tensor->dtype) || tensor->dtype == MT_U64)
            mt_json_number(list, NULL, mt_tensor_at(tensor, index));
        else
            mt_json_int(list, NULL, mt_tensor_int_at(tensor, index));
    }

    mt_table table = {.reply = call->reply, .right = UINT32_MAX};
    for (uint64_t row = first; !list && row < end; row += VALUES_PER_ROW) {
        const char *cells[VALUES_PER_ROW];
        for (size_t i = 0; i < VALUES_PER_ROW; i++)
            cells[i] = row + i < end ? mt_element_brief(call->arena, tensor, row + i) : "";
        mt_table_row(&table, "[%" PRIu64 "]\t%s\t%s\t%s\t%s\t%s\t%s", row, cells[0], cells[1], cells[2],
                     cells[3], cells[4], cells[5]);
    }
    mt_say_blank(call->reply);
    mt_table_end(&table);
    if (end < tensor->count)
        mt_say(call->reply, "%" PRIu64 " more; --from %" PRIu64 " goes on", tensor->count - end, end);
}

static void say_heading(const mt_call *call, const mt_value *value)
{
    const mt_tensor *tensor = value->tensor;
    mt_say(call->reply, "%s  %s%s  %" PRIu64 " element%s, %s", value->name, mt_dtype_name(tensor->dtype),
           mt_shape_text(call->arena, value->type), tensor->count, mt_plural(tensor->count),
           mt_bytes_text(mt_tensor_bytes(tensor)).chars);
    mt_say(call->reply, "%s", mt_readers_text(call->arena, call->graph, value, NULL));
}

static void show_numbers(const mt_call *call, const mt_value *value, const mt_quantised_weight *weight)
{
    json_t *list = mt_json_array(call->reply->json, "quantised");
    if (!weight)
        return;
    weight_row row = quantised_row(value, weight);
    json_t *object = json_row(call, list, &row, MT_UNKNOWN);
    mt_say_quantised(call, weight);
    if (weight->problem)
        return;
    mt_say(call->reply, "min %s  max %s  zero %" PRIu64, bound_text(row.range.min).chars,
           bound_text(row.range.max).chars, row.range.zero);
    show_values(call, object, weight->data.numbers);
}

static mt_status show_one(const mt_call *call, const char *name, mt_dtype target, mt_error *err)
{
    const mt_value *value;
    MT_TRY(mt_select_value(call->arena, call->graph, name, &value, err));
    const mt_tensor *tensor = value->tensor;
    if (!tensor)
        return mt_fail(err, MT_ERR_USAGE,
                       "'%s' is not a weight: it has no data until the model runs (`measure` shows it)",
                       name);
    if (!mt_tensor_readable(tensor))
        return mt_fail(err, MT_ERR_MODEL, "'%s' cannot be read: %s", name,
                       tensor->problem ? tensor->problem : "it does not hold real numbers");
    const mt_quantised_weight *quantised = mt_quantised_weight_of(call->arena, call->graph, value);
    uint64_t count = tensor->count;
    if (quantised && !quantised->problem && quantised->data.numbers->count > count)
        count = quantised->data.numbers->count;
    if (mt_args_has(call->args, "--from") && (uint64_t)mt_args_int(call->args, "--from", 0) >= count)
        return mt_fail(err, MT_ERR_USAGE, "--from is past the end: '%s' has %" PRIu64 " element%s", name,
                       count, mt_plural(count));
    if (mt_args_int(call->args, "--top", 0) > MOST_VALUES)
        return mt_fail(err, MT_ERR_LIMIT, "--top shows at most %d values at a time; use --from for the rest",
                       MOST_VALUES);

    say_heading(call, value);
    json_t *list = mt_json_array(call->reply->json, "weights"), *object;
    if (mt_tensor_has_stats(tensor)) {
        weight_row row = row_of(value, target);
        const mt_range *range = &row.range;
        object = json_row(call, list, &row, target);
        mt_say(call->reply,
               "min %s  max %s  least magnitude %s  zero %" PRIu64 "  NaN %" PRIu64 "  inf %" PRIu64,
               bound_text(range->min).chars, bound_text(range->max).chars,
               bound_text(range->min_magnitude).chars, range->zero, range->nan, range->inf);
        show_formats(call, object, &row, target);
        mt_stats stats;
        mt_tensor_stats(tensor, &stats);
        mt_json_histogram(object, &stats);
        mt_say_histogram(call, &stats, target);
    } else {
        object = mt_json_object(list, NULL);
        mt_json_text(object, "name", value->name);
        mt_json_type(call->arena, object, value->type);
        mt_json_count(object, "count", tensor->count);
    }
    show_values(call, object, tensor);
    show_numbers(call, value, quantised);
    return MT_OK;
}

static mt_status run(const mt_call *call, mt_error *err)
{
    const char *name = mt_args_text(call->args, "NAME");
    mt_dtype target = mt_args_dtype(call->args, "--target", call->session->target);
    if (target && !mt_dtype_is_float(target))
        return mt_fail(err, MT_ERR_USAGE, "--target must be a float type, and %s is not one",
                       mt_dtype_name(target));
    if (mt_args_int(call->args, "--top", 0) < 0 || mt_args_int(call->args, "--from", 0) < 0)
        return mt_fail(err, MT_ERR_USAGE, "--top and --from cannot be negative");
    if (mt_args_has(call->args, name ? "--sort" : "--from"))
        return mt_fail(err, MT_ERR_USAGE,
                       name ? "--sort orders the table of all weights; leave out NAME"
                            : "--from needs the NAME of a weight");

    mt_json_text(call->reply->json, "target", target ? mt_dtype_name(target) : NULL);
    if (name)
        MT_TRY(show_one(call, name, target, err));
    else
        show_all(call, target);
    return MT_OK;
}

static const mt_param params[] = {
    {"NAME", MT_ARG_VALUE, .help = "one weight, to see in depth"},
    {"--target", MT_ARG_DTYPE, "T",
     "count the elements that would overflow or be flushed in this float type"},
    {"--sort", MT_ARG_CHOICE, "ORDER",
     "the most damaged, the largest magnitude or the most bytes first, or by name", "damage|peak|size|name"},
    {"--top", MT_ARG_INT, "N", "show only N weights, or N values of one weight"},
    {"--from", MT_ARG_INT, "INDEX", "the first value of NAME to show"},
    {0},
};

const mt_command mt_command_weights = {
    .name = "weights",
    .summary = "Show the range of each weight, and what narrower types would lose",
    .help =
        "Lists the float initializers and Constant nodes at every depth. Minimum and maximum are over "
        "the finite elements. With a target, overflow counts the finite elements that round past its "
        "largest value, and underflow those that are not zero and round to zero. Both are exact.\n"
        "With NAME, it compares the narrow formats side by side: what each loses, its error, and the "
        "power of two to multiply by first, which is the largest that overflows nothing (or 1, where "
        "scaling gains nothing). A histogram of the magnitudes and the first values follow.\n"
        "Quantised weights follow, in any spelling, by the numbers that they stand for: the format, how many "
        "of its levels the codes use, and the relative L2 error. That is exact where the file holds the wide "
        "weight; otherwise (~) it is what the steps between the codes explain.\n"
        "JSON: `weights`, each with `name`, `scope`, `dtype`, `shape`, `count`, `min`, `max`, "
        "`min_magnitude`, `nan`, `inf` and `zero`; with a target also `overflow` and `underflow`; and with "
        "NAME also `formats`, `histogram` and `values`. And `quantised`, each with the same keys for its "
        "numbers, and `format`, `axis`, `block`, `levels`, `error` or `estimated_error`, the names `scale`, "
        "`second_scale` and `zero_point`, and a `problem` where the numbers are not known.\n"
        "  mantissa weights encoder.onnx --target f16 --sort damage --top 10",
    .params = params,
    .run = run,
};
