#include "core/diff/compare.h"

#include "core/base/parallel.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Tensors */

enum { BLOCK = 2048, SLICES = 256, LEAST_SLICE = 1 << 18 };

/* A sum of squares, as sum * unit^2: the square of an f64 need not be one. (Long doubles are no wider on some
 * processors, and emulated on others.) */
typedef struct {
    double sum, unit;
} squares;

typedef struct {
    uint64_t differing;
    squares signal, error; /* the unit of each is its largest magnitude */
} tally;

typedef struct {
    const mt_tensor *before, *after;
    uint64_t slice; /* elements for one job */
    bool measuring; /* else it only looks for a difference in the bits */
    tally tallies[SLICES];
} comparison;

static void add_squares(squares *total, squares more)
{
    if (more.unit > total->unit) {
        squares larger = more;
        more = *total;
        *total = larger;
    }
    if (more.unit > 0 && isfinite(total->unit))
        total->sum += more.sum * (more.unit / total->unit) * (more.unit / total->unit);
}

static bool same_bits(const mt_tensor *before, const mt_tensor *after, uint64_t first, size_t count)
{
    uint64_t left[2 * BLOCK], right[2 * BLOCK]; /* c128 is the widest */
    const uint8_t *a = mt_tensor_view(before, first, count, left),
                  *b = mt_tensor_view(after, first, count, right);
    size_t bits = count * mt_dtype_row(before->dtype)->bits, whole = bits / 8;
    return memcmp(a, b, whole) == 0 &&
           (bits % 8 == 0 || ((a[whole] ^ b[whole]) & ((1U << bits % 8) - 1)) == 0);
}

static void measure_block(const comparison *c, uint64_t first, size_t count, tally *sum)
{
    double a[BLOCK], b[BLOCK];
    mt_tensor_read(c->before, first, count, MT_F64, a);
    mt_tensor_read(c->after, first, count, MT_F64, b);
    mt_dtype dtype = c->before->dtype;
    bool integers = mt_dtype_is_integer(dtype) && dtype == c->after->dtype;
    for (size_t i = 0; i < count; i++) {
        if (isfinite(a[i]))
            add_squares(&sum->signal, (squares){1, fabs(a[i])});
        double gap = fabs(a[i] - b[i]);
        if (a[i] == b[i] && integers && fabs(a[i]) >= 0x1p53) { /* f64 has lost their last digits */
            uint64_t x = 0, y = 0;
            mt_tensor_read(c->before, first + i, 1, dtype, &x);
            mt_tensor_read(c->after, first + i, 1, dtype, &y);
            gap = (double)(x > y ? x - y : y - x);
        } else if (a[i] == b[i] || (isnan(a[i]) && isnan(b[i]))) {
            continue;
        }
        gap = isnan(gap) ? INFINITY : gap;
        sum->differing += gap != 0;
        add_squares(&sum->error, (squares){1, gap});
    }
}

static void compare_slice(void *context, size_t index, unsigned worker)
{
    (void)worker;
    comparison *c = context;
    tally sum = {0};
    uint64_t first = index * c->slice, total = c->before->count;
    uint64_t end = total - first < c->slice ? total : first + c->slice;
    for (; first < end && (c->measuring || !sum.differing); first += BLOCK) {
        size_t count = end - first < BLOCK ? (size_t)(end - first) : BLOCK;
        if (c->measuring)
            measure_block(c, first, count, &sum);
        else
            sum.differing = !same_bits(c->before, c->after, first, count);
    }
    c->tallies[index] = sum;
}

/* The slices depend on the size alone, so the sums do not depend on the number of cores. */
static tally compare_all(const mt_tensor *before, const mt_tensor *after, bool measuring)
{
    comparison c = {.before = before, .after = after, .measuring = measuring};
    c.slice = (before->count / SLICES / LEAST_SLICE + 1) * LEAST_SLICE;
    size_t slices = (size_t)((before->count + c.slice - 1) / c.slice);
    if (slices == 1)
        compare_slice(&c, 0, 0);
    else if (slices)
        mt_parallel("Comparing weights", slices, compare_slice, &c);
    tally total = {0};
    for (size_t i = 0; i < slices; i++) {
        total.differing += c.tallies[i].differing;
        add_squares(&total.signal, c.tallies[i].signal);
        add_squares(&total.error, c.tallies[i].error);
    }
    return total;
}

static bool same_string(mt_string a, mt_string b)
{
    return a.length == b.length && (!a.length || memcmp(a.chars, b.chars, a.length) == 0);
}

mt_tensor_difference mt_tensor_compare(const mt_tensor *before, const mt_tensor *after)
{
    mt_tensor_difference result = {.same = before == after};
    if (result.same || !mt_tensor_same_shape(before, after))
        return result;
    result.problem = mt_tensor_verify(before) ? mt_tensor_verify(before) : mt_tensor_verify(after);
    if (result.problem)
        return result;
    /* Their dense forms may be of any size, so only what is stored is read. */
    if (before->storage == MT_STORED_SPARSE && after->storage == MT_STORED_SPARSE)
        return mt_tensor_compare(before->indices, after->indices).same
                   ? mt_tensor_compare(before->source, after->source)
                   : result;
    if (before->dtype == MT_STRING && after->dtype == MT_STRING) {
        result.same = true;
        for (uint64_t i = 0; result.same && i < before->count; i++)
            result.same = same_string(before->strings[i], after->strings[i]);
        return result;
    }
    result.same = before->dtype == after->dtype && !compare_all(before, after, false).differing;
    if (result.same || !mt_tensor_readable(before) || !mt_tensor_readable(after))
        return result;

    tally total = compare_all(before, after, true);
    result.measured = true;
    result.differing = total.differing;
    squares signal = total.signal.unit > 0 ? total.signal : (squares){1, 1};
    result.largest = total.error.unit;
    result.error = total.error.unit / signal.unit * sqrt(total.error.sum / signal.sum);
    return result;
}

const char *mt_tensor_brief(mt_arena *arena, const mt_tensor *tensor)
{
    mt_text text = {.arena = arena};
    mt_text_printf(&text, "%s[", mt_dtype_name(tensor->dtype));
    for (uint32_t i = 0; i < tensor->rank; i++)
        mt_text_printf(&text, "%s%" PRId64, i ? "," : "", tensor->dims[i]);
    mt_text_add(&text, "]");
    return mt_text_string(&text);
}

/* ---- Attributes */

static bool is_list(mt_attr_kind kind)
{
    return (kind >= MT_ATTR_FLOATS && kind <= MT_ATTR_GRAPHS) || kind == MT_ATTR_SPARSES ||
           kind == MT_ATTR_TYPES;
}

/* One item of a list, as an attribute of its own. */
static mt_attr item_of(const mt_attr *list, size_t index)
{
    switch (list->kind) {
    case MT_ATTR_FLOATS:
        return (mt_attr){.kind = MT_ATTR_FLOAT, .f = list->floats[index]};
    case MT_ATTR_INTS:
        return (mt_attr){.kind = MT_ATTR_INT, .i = list->ints[index]};
    case MT_ATTR_STRINGS:
        return (mt_attr){.kind = MT_ATTR_STRING, .s = list->strings[index]};
    case MT_ATTR_GRAPHS:
        return (mt_attr){.kind = MT_ATTR_GRAPH, .body = list->bodies[index]};
    case MT_ATTR_TYPES:
        return (mt_attr){.kind = MT_ATTR_TYPE, .type = list->types[index]};
    default:
        return (mt_attr){.kind = MT_ATTR_TENSOR, .tensor = list->tensors[index]};
    }
}

static uint32_t float_bits(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static bool same_item(mt_attr a, mt_attr b)
{
    switch (a.kind) {
    case MT_ATTR_FLOAT:
        return float_bits(a.f) == float_bits(b.f);
    case MT_ATTR_INT:
        return a.i == b.i;
    case MT_ATTR_STRING:
        return same_string(a.s, b.s);
    case MT_ATTR_TENSOR:
    case MT_ATTR_SPARSE:
        return a.tensor && b.tensor ? mt_tensor_compare(a.tensor, b.tensor).same : a.tensor == b.tensor;
    case MT_ATTR_TYPE:
        return mt_type_equal(a.type, b.type);
    default:
        return true;
    }
}

bool mt_attr_same(const mt_attr *a, const mt_attr *b)
{
    if (a->ref || b->ref)
        return a->ref && b->ref && strcmp(a->ref, b->ref) == 0;
    if (a->kind != b->kind)
        return false;
    if (!is_list(a->kind))
        return same_item(*a, *b);
    for (uint32_t i = 0; i < a->count && i < b->count; i++)
        if (!same_item(item_of(a, i), item_of(b, i)))
            return false;
    return a->count == b->count;
}

/* The fewest digits that tell it from every other f32. */
static void add_float(mt_text *text, float number)
{
    char digits[32];
    for (int precision = 6; precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (strtof(digits, NULL) == number)
            break;
    }
    mt_text_add(text, digits);
}

static void add_item(mt_text *text, mt_attr item)
{
    enum { LONGEST = 60 };
    bool has_tensor = (item.kind == MT_ATTR_TENSOR || item.kind == MT_ATTR_SPARSE) && item.tensor;
    if (item.kind == MT_ATTR_FLOAT)
        add_float(text, item.f);
    else if (item.kind == MT_ATTR_INT)
        mt_text_printf(text, "%" PRId64, item.i);
    else if (item.kind == MT_ATTR_STRING)
        mt_text_printf(text, "'%.*s%s'", LONGEST, item.s.chars, item.s.length > LONGEST ? "..." : "");
    else if (has_tensor && item.tensor->count == 1 && mt_tensor_readable(item.tensor))
        mt_text_printf(text, "%s %s", mt_dtype_name(item.tensor->dtype),
                       mt_number_text(mt_tensor_at(item.tensor, 0)).chars);
    else if (has_tensor)
        mt_text_add(text, mt_tensor_brief(text->arena, item.tensor));
    else if (item.kind == MT_ATTR_TYPE)
        mt_text_add(text, mt_type_text(text->arena, item.type));
    else
        mt_text_add(text, item.kind == MT_ATTR_GRAPH ? "a graph" : "?");
}

bool mt_attr_names_type(const char *name)
{
    static const char *const names[] = {"to",          "stash_type", "output_datatype",
                                        "output_type", "precision",  "softmax_precision"};
    for (size_t i = 0; i < MT_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return strstr(name, "dtype") != NULL;
}

const char *mt_attr_brief(mt_arena *arena, const mt_attr *attr)
{
    enum { MOST_ITEMS = 8 };
    if (attr->ref)
        return mt_arena_printf(arena, "@%s", attr->ref);
    if (attr->kind == MT_ATTR_INT && mt_attr_names_type(attr->name) && mt_dtype_from_onnx(attr->i))
        return mt_dtype_name(mt_dtype_from_onnx(attr->i));
    mt_text text = {.arena = arena};
    if (!is_list(attr->kind)) {
        add_item(&text, *attr);
        return mt_text_string(&text);
    }
    mt_text_add(&text, "[");
    for (uint32_t i = 0; i < attr->count && i < MOST_ITEMS; i++) {
        mt_text_add(&text, i ? ", " : "");
        add_item(&text, item_of(attr, i));
    }
    mt_text_add(&text, attr->count > MOST_ITEMS ? ", ...]" : "]");
    return mt_text_string(&text);
}

const char *mt_element_brief(mt_arena *arena, const mt_tensor *tensor, uint64_t index)
{
    if (tensor->dtype == MT_U64) {
        uint64_t number;
        mt_tensor_read(tensor, index, 1, MT_U64, &number);
        return mt_arena_printf(arena, "%" PRIu64, number);
    }
    if (!mt_dtype_is_float(tensor->dtype))
        return mt_arena_printf(arena, "%" PRId64, mt_tensor_int_at(tensor, index));
    double value = mt_tensor_at(tensor, index);
    if (fabs(value) < 1e9 && value == floor(value))
        return mt_arena_printf(arena, "%.0f", value);
    for (int digits = 6;; digits++) {
        const char *text = mt_arena_printf(arena, "%.*g", digits, value);
        if (!isfinite(value) || digits == 17 ||
            mt_round(tensor->dtype, strtod(text, NULL), MT_OVERFLOW) == value)
            return isnan(value) ? "nan" : text;
    }
}
