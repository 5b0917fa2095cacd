#include "core/base/text.h"
#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ELEMENTS = 65536, MAX_RANK = 32, SHOWN_ELEMENTS = 4 };

/* An element as it is parsed: in the widest type of its class, so that no integer loses a digit. */
typedef union {
    double real;
    int64_t integer;
    uint64_t natural;
} element;

static mt_dtype parsed_as(mt_dtype dtype)
{
    if (mt_dtype_is_float(dtype))
        return MT_F64;
    return dtype == MT_U64 ? MT_U64 : MT_I64;
}

static mt_status parse_real(const char *text, mt_dtype dtype, double *out, mt_error *err)
{
    if (!mt_parse_real(text, out))
        return mt_fail(err, MT_ERR_USAGE, "'%s' is not a number", text);
    const mt_dtype_info *row = mt_dtype_row(dtype);
    double stored = mt_round(dtype, *out, MT_OVERFLOW);
    bool saturated = !row->has_inf && !row->has_nan && fabs(*out) > row->max;
    if (isfinite(*out) && (!isfinite(stored) || saturated))
        return mt_fail(err, MT_ERR_USAGE, "%s is beyond %s's range, which ends at %s", text, row->name,
                       mt_number_text(row->max).chars);
    if (!isfinite(*out) && fpclassify(stored) != fpclassify(*out))
        return mt_fail(err, MT_ERR_USAGE, "%s has no %s", row->name, text);
    if (*out != 0 && stored == 0)
        return mt_fail(err, MT_ERR_USAGE, "%s would become 0 in %s, whose least magnitude is %s", text,
                       row->name, mt_number_text(row->min_positive).chars);
    return MT_OK;
}

static bool parse_integer(const char *text, mt_dtype dtype, element *out)
{
    if (dtype == MT_BOOL) {
        out->integer = strcmp(text, "true") == 0 || strcmp(text, "1") == 0;
        return out->integer || strcmp(text, "false") == 0 || strcmp(text, "0") == 0;
    }
    if (dtype == MT_U64) {
        char *end;
        errno = 0;
        out->natural = strtoull(text, &end, 10);
        return !strchr(text, '-') && !*end && errno == 0;
    }
    const mt_dtype_info *row = mt_dtype_row(dtype);
    return mt_parse_int(text, &out->integer) &&
           (dtype == MT_I64 || ((double)out->integer >= row->lowest && (double)out->integer <= row->max));
}

static mt_status parse_element(const char *text, mt_dtype dtype, element *out, mt_error *err)
{
    if (mt_dtype_is_float(dtype))
        return parse_real(text, dtype, &out->real, err);
    if (!parse_integer(text, dtype, out))
        return mt_fail(err, MT_ERR_USAGE, "'%s' is not a value of %s", text, mt_dtype_name(dtype));
    return MT_OK;
}

/* A tensor without data, of the shape that the result will have. */
static mt_status choose_shape(const mt_rewrite *rw, const mt_tensor *old, const mt_tensor **out,
                              mt_error *err)
{
    *out = old;
    if (!mt_args_has(rw->args, "--shape"))
        return MT_OK;
    mt_words items = mt_operand_items(rw, "--shape");
    int64_t dims[MAX_RANK];
    if (items.count > MAX_RANK)
        return mt_fail(err, MT_ERR_LIMIT, "--shape is beyond the limit of %d axes", MAX_RANK);
    for (size_t i = 0; i < items.count; i++)
        if (!mt_parse_int(items.items[i], &dims[i]) || dims[i] < 0)
            return mt_fail(err, MT_ERR_USAGE, "'%s' in --shape is not a size", items.items[i]);
    *out = mt_tensor_new(rw->scratch, old->dtype, (uint32_t)items.count, dims);
    return MT_OK;
}

static mt_status check_real(mt_dtype dtype, mt_error *err)
{
    if (mt_dtype_is_float(dtype) || mt_dtype_is_integer(dtype) || dtype == MT_BOOL)
        return MT_OK;
    return mt_fail(err, MT_ERR_USAGE, "it holds %s, not real numbers", mt_dtype_name(dtype));
}

mt_status mt_parse_tensor(const mt_rewrite *rw, const mt_tensor *shape, mt_words items, const mt_tensor **out,
                          mt_error *err)
{
    MT_TRY(check_real(shape->dtype, err));
    if (shape->problem || shape->count > MAX_ELEMENTS)
        return mt_fail(err, MT_ERR_LIMIT, "its shape is not within the limit of %d elements; see --from",
                       MAX_ELEMENTS);
    if (items.count != 1 && items.count != shape->count)
        return mt_fail(err, MT_ERR_USAGE,
                       "it has %" PRIu64 " element%s, not %zu; give one number for each or one for all, or "
                       "another --shape",
                       shape->count, mt_plural(shape->count), items.count);

    element *elements = MT_NEW_ARRAY(rw->scratch, element, shape->count + 1);
    for (size_t i = 0; i < items.count; i++)
        MT_TRY(parse_element(items.items[i], shape->dtype, &elements[i], err));
    for (size_t i = items.count; i < shape->count; i++)
        elements[i] = elements[0];
    *out = mt_tensor_from(mt_edit_arena(rw->edit), shape->dtype, shape->rank, shape->dims,
                          parsed_as(shape->dtype), elements);
    return MT_OK;
}

static mt_status make_tensor(mt_rewrite *rw, const mt_value *value, const mt_tensor *old,
                             const mt_tensor **out, mt_error *err)
{
    const char *path = mt_args_text(rw->args, "--from");
    if (!path == !mt_args_has(rw->args, "NUMBERS"))
        return mt_fail(err, MT_ERR_USAGE, "give either NUMBERS or --from");
    MT_TRY(check_real(old->dtype, err));
    const mt_tensor *shape;
    MT_TRY(choose_shape(rw, old, &shape, err));
    shape = mt_tensor_new(rw->scratch, old->dtype, shape->rank, shape->dims);
    return path ? mt_weight_from_file(rw, path, value, shape, out, err)
                : mt_parse_tensor(rw, shape, mt_operand_items(rw, "NUMBERS"), out, err);
}

static const char *first_elements(mt_arena *arena, const mt_tensor *tensor)
{
    if (!mt_tensor_readable(tensor))
        return "unreadable data";
    mt_text text = {.arena = arena};
    mt_text_add(&text, tensor->rank ? "[" : "");
    for (uint64_t i = 0; i < tensor->count && i < SHOWN_ELEMENTS; i++)
        mt_text_printf(&text, "%s%s", i ? ", " : "", mt_number_text(mt_tensor_at(tensor, i)).chars);
    mt_text_add(&text, tensor->count > SHOWN_ELEMENTS ? ", ..." : "");
    mt_text_add(&text, tensor->rank ? "]" : "");
    return mt_text_string(&text);
}

/* The fill of a ConstantOfShape is where a mask's constant often hides. */
static const mt_tensor *fill_of(const mt_rewrite *rw, const mt_node *node)
{
    if (!mt_node_is(node, "ConstantOfShape"))
        return NULL;
    const mt_attr *attr = mt_node_attr(node, "value");
    if (attr)
        return attr->kind == MT_ATTR_TENSOR && !attr->ref ? attr->tensor : NULL;
    return mt_tensor_from(rw->scratch, MT_F32, 1, (const int64_t[]){1}, MT_F32, &(float){0});
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    const mt_value *value;
    MT_TRY(mt_select_value(rw->scratch, rw->graph, mt_args_text(rw->args, "VALUE"), &value, err));
    const mt_tensor *old = value->tensor ? value->tensor : fill_of(rw, mt_value_producer(rw->graph, value));
    if (!old)
        return mt_fail(err, MT_ERR_USAGE, "'%s' is not a weight: it gets its numbers when the model runs",
                       value->name);
    if (!value->tensor && mt_args_has(rw->args, "--shape"))
        return mt_fail(err, MT_ERR_USAGE, "'%s' takes its shape from its node's input", value->name);
    const mt_tensor *tensor;
    mt_status status = make_tensor(rw, value, old, &tensor, err);
    if (status != MT_OK) {
        mt_error_prefix(err, "'%s'", value->name);
        return status;
    }
    if (mt_tensor_compare(old, tensor).same ||
        !mt_site_at_value(rw, value, "%s -> %s", first_elements(rw->scratch, old),
                          first_elements(rw->scratch, tensor)))
        return MT_OK;
    if (value->tensor)
        mt_edit_set_tensor(rw->edit, value->id, tensor);
    else
        mt_edit_set_attr(rw->edit, value->producer, mt_attr_tensor("value", tensor));
    if (value->use_count > 1)
        mt_rewrite_note(rw, "'%s' is read in %" PRIu32 " places, and all get the new numbers", value->name,
                        value->use_count);
    return mt_check_shapes_fit(rw, err);
}

static const mt_param params[] = {
    {"VALUE", MT_ARG_VALUE, NULL, "an initializer, or the output of a Constant or a ConstantOfShape",
     .required = true},
    {"NUMBERS", MT_ARG_TEXT, NULL, "one for each element in row-major order, or one for all",
     .repeats = true},
    {"--from", MT_ARG_PATH, "FILE",
     "take the numbers from an .npy file, or from the same weight of another model"},
    {"--shape", MT_ARG_TEXT, "DIMS", "another shape, such as 2,3; [] for a scalar"},
    MT_ALLOW_MISFIT,
    {0},
};

const mt_pass mt_pass_set_value = {
    .name = "set-value",
    .summary = "Give a weight new numbers",
    .help =
        "The weight keeps its type, and its shape unless --shape is given. Floats are rounded to that type, "
        "and the preview shows the result; a number that would overflow or become zero is refused. The "
        "limit is 65,536 elements.\n\n"
        "With --from there is no limit. The file must have the weight's shape, or as many elements as "
        "--shape. Numbers that become zero are counted in a note. A recipe names the file, and needs it "
        "again.\n\n"
        "  mantissa apply encoder.onnx set-value /Constant_2_output_0 -1e4 -o out.onnx",
    .params = params,
    .run = run,
};
