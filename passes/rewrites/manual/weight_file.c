/* A weight's new numbers, from an .npy file or from another model. They are copied, so that the step does not
 * depend on a file that nothing watches. */
#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/onnx/onnx.h"
#include "core/runtime/arrays.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const mt_tensor *tensor;
    const mt_file *files;
} found;

static mt_status from_array(const mt_rewrite *rw, const mt_file *file, mt_dtype dtype, found *out,
                            mt_error *err)
{
    mt_array array;
    MT_TRY(mt_npy_parse(rw->scratch, file->bytes, file->size, &array, err));
    *out = (found){array.tensor, file};
    unsigned bits = mt_dtype_row(dtype)->bits;
    bool same_width = mt_dtype_row(array.tensor->dtype)->bits == bits;
    if (array.untyped && !same_width)
        return mt_fail(err, MT_ERR_MODEL, "it holds bytes of no stated type, which do not fit %s",
                       mt_dtype_name(dtype));
    if (array.untyped)
        out->tensor = mt_tensor_derive(rw->scratch, array.tensor, dtype, &(mt_recipe){.same_bits = true});
    else if (same_width && bits <= 16 && mt_dtype_is_float(dtype) && mt_dtype_is_integer(array.tensor->dtype))
        return mt_fail(err, MT_ERR_MODEL,
                       "it holds %s, which may be numbers or the bits of %s; save it as float32",
                       mt_dtype_name(array.tensor->dtype), mt_dtype_name(dtype));
    return MT_OK;
}

static mt_status from_model(const mt_rewrite *rw, const char *path, const mt_value *value, mt_dtype dtype,
                            found *out, mt_error *err)
{
    const mt_graph *other;
    const mt_value *twin;
    MT_TRY(mt_onnx_open(path, &other, err));
    mt_graph_owned_by(rw->scratch, other);
    MT_TRY(mt_select_value(rw->scratch, other, mt_value_operand(rw->scratch, rw->graph, value), &twin, err));
    if (!twin->tensor)
        return mt_fail(err, MT_ERR_MODEL, "'%s' is not a weight there", value->name);
    mt_dtype has = twin->tensor->dtype;
    bool are_integers = mt_dtype_is_integer(has) && mt_dtype_is_integer(dtype);
    if (has != dtype && !are_integers && !(mt_is_compute_type(has) && mt_is_compute_type(dtype)))
        return mt_fail(err, MT_ERR_MODEL,
                       "'%s' is %s there and %s here, and codes mean nothing without their scale",
                       value->name, mt_dtype_name(has), mt_dtype_name(dtype));
    *out = (found){twin->tensor, mt_graph_source(other)->files};
    return MT_OK;
}

/* Floats may be rounded, but not to inf; integers must stay what they are. */
static mt_status check_fits(mt_rewrite *rw, const mt_tensor *tensor, mt_dtype dtype, mt_error *err)
{
    const char *problem = mt_tensor_verify(tensor), *name = mt_dtype_name(dtype);
    if (problem || !mt_tensor_readable(tensor))
        return mt_fail(err, MT_ERR_MODEL, "the numbers cannot be read: %s",
                       problem ? problem : "they are not real");
    if (tensor->dtype == dtype)
        return MT_OK;
    if (!mt_dtype_is_float(dtype)) {
        const mt_tensor *stored = mt_tensor_derive(rw->scratch, tensor, dtype, NULL);
        bool exact = mt_tensor_compare(tensor, stored).largest == 0;
        return exact ? MT_OK : mt_fail(err, MT_ERR_MODEL, "it holds numbers that are not values of %s", name);
    }
    mt_loss loss = mt_tensor_loss(
        mt_tensor_has_stats(tensor) ? tensor : mt_tensor_derive(rw->scratch, tensor, MT_F64, NULL), dtype);
    if (loss.overflow)
        return mt_fail(err, MT_ERR_MODEL, "%" PRIu64 " of its numbers would be beyond the range of %s",
                       loss.overflow, name);
    if (loss.underflow)
        mt_rewrite_note(rw, "%" PRIu64 " of the numbers would be too small for %s, and are now 0",
                        loss.underflow, name);
    return MT_OK;
}

static mt_status read_weight(mt_rewrite *rw, const char *path, const mt_value *value, const mt_tensor *shape,
                             const mt_tensor **out, mt_error *err)
{
    static const char magic[] = "\x93NUMPY";
    mt_file *file;
    found source;
    MT_TRY(mt_file_map(rw->scratch, path, &file, err));
    bool is_array = file->size >= strlen(magic) && memcmp(file->bytes, magic, strlen(magic)) == 0;
    MT_TRY(is_array ? from_array(rw, file, shape->dtype, &source, err)
                    : from_model(rw, path, value, shape->dtype, &source, err));
    MT_TRY(check_fits(rw, source.tensor, shape->dtype, err));
    if (!mt_tensor_same_shape(source.tensor, shape) &&
        !((shape->count == 1 || mt_args_has(rw->args, "--shape")) && source.tensor->count == shape->count))
        return mt_fail(err, MT_ERR_MODEL,
                       "it holds %s, and the weight is %s; --shape gives the weight another shape",
                       mt_tensor_brief(rw->scratch, source.tensor), mt_tensor_brief(rw->scratch, shape));

    mt_arena *arena = mt_edit_arena(rw->edit);
    mt_tensor *copy = mt_tensor_new(arena, shape->dtype, shape->rank, shape->dims);
    copy->size = (size_t)mt_tensor_bytes(copy);
    copy->external = value->tensor && value->tensor->external;
    uint8_t *bytes = mt_arena_alloc(arena, copy->size, 1);
    mt_tensor_read(source.tensor, 0, (size_t)copy->count, copy->dtype, bytes);
    copy->bytes = bytes;
    *out = copy;
    return mt_files_intact(source.files, err);
}

mt_status mt_weight_from_file(mt_rewrite *rw, const char *path, const mt_value *value, const mt_tensor *shape,
                              const mt_tensor **out, mt_error *err)
{
    mt_status status = read_weight(rw, path, value, shape, out, err);
    if (status != MT_OK && strncmp(err->message, path, strlen(path)) != 0)
        mt_error_prefix(err, "%s", path);
    return status;
}
