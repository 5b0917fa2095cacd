#include "core/analysis/quant_data.h"

#include "core/analysis/constant.h"
#include "core/analysis/quant.h"
#include "core/base/progress.h"
#include "core/graph/query.h"

#include <assert.h>
#include <math.h>

enum { BLOCK = 4096, BLOCKS_PER_REPORT = 1024, MOST_COUNTED_BITS = 16 };

static const char *stored(mt_arena *arena, const mt_graph *graph, const char *what, const mt_value *value,
                          const mt_tensor **out)
{
    *out = NULL;
    if (!value)
        return mt_arena_printf(arena, "the file does not show its %s", what);
    *out = value->tensor ? value->tensor : mt_constant_of(graph, value, MT_COPIES | MT_OR_DEFAULT).tensor;
    if (!*out)
        return mt_arena_printf(arena, "its %s '%s' is computed at run time", what, value->name);
    const char *problem = mt_tensor_verify(*out);
    if (!problem && (!mt_tensor_readable(*out) || !(*out)->count || (*out)->storage == MT_STORED_SPARSE))
        problem = "it is empty, sparse or not made of numbers";
    return problem ? mt_arena_printf(arena, "its %s '%s' cannot be read: %s", what, value->name, problem)
                   : NULL;
}

static const mt_tensor *times(mt_arena *arena, const mt_tensor *tensor, const mt_tensor *factor)
{
    return mt_tensor_derive(arena, tensor, MT_F32, &(mt_recipe){.scales = factor, .dequantize = true});
}

static const char *read_scales(mt_arena *arena, const mt_graph *graph, const mt_quant *quant,
                               const mt_tensor **out)
{
    if (quant->scale_kind == MT_SCALE_ONE) {
        *out = mt_tensor_scalar(arena, MT_F32, 1);
        return NULL;
    }
    const mt_tensor *second = NULL;
    const char *problem = stored(arena, graph, "scale", quant->scale, out);
    if (!problem && quant->second_scale)
        problem = stored(arena, graph, "second scale", quant->second_scale, &second);
    if (problem)
        return problem;
    assert(*out);
    if (quant->scale_kind == MT_SCALE_LOG2) {
        double exponent = mt_tensor_at(*out, 0);
        *out = mt_tensor_scalar(arena, MT_F32, exp2(quant->role == MT_QUANT_ENCODES ? -exponent : exponent));
    } else if (quant->scale_kind == MT_SCALE_E8M0_BITS && (*out)->dtype == MT_U8) {
        *out = mt_tensor_derive(arena, *out, MT_E8M0, &(mt_recipe){.same_bits = true});
    }
    if (second && second->count != 1)
        return "its second scale is not one number";
    *out = second ? times(arena, *out, second) : *out;
    return NULL;
}

/* The same codes, one to an element: rows of `dims` begin at equal steps in the bytes. NULL if those are too
 * few. */
static const mt_tensor *unpacked(mt_arena *arena, const mt_tensor *bytes, mt_dtype element, uint32_t rank,
                                 const int64_t *dims)
{
    const mt_tensor *shape = mt_tensor_new(arena, element, rank, dims);
    if (!shape->count || mt_dtype_row(bytes->dtype)->bits != 8)
        return NULL;
    uint64_t columns = rank ? (uint64_t)dims[rank - 1] : 1, rows = shape->count / columns;
    uint64_t row_step = bytes->count / rows * 8 / mt_dtype_row(element)->bits;
    return row_step < columns ? NULL : mt_tensor_unpack(arena, bytes, element, rank, dims, row_step);
}

static const char *read_zero_points(mt_arena *arena, const mt_graph *graph, const mt_quant *quant,
                                    mt_recipe *recipe)
{
    if (quant->default_zero_point)
        recipe->zero_points = mt_tensor_scalar(arena, MT_F32, quant->default_zero_point);
    if (!quant->zero_point || mt_dtype_is_float(quant->element)) /* a float one only names the type */
        return NULL;
    const mt_tensor *zeros, *scales = recipe->scales;
    const char *problem = stored(arena, graph, "zero point", quant->zero_point, &zeros);
    if (problem)
        return problem;
    if (quant->packed && zeros->dtype == MT_U8 && quant->rows)
        zeros = unpacked(arena, zeros, quant->element, 2,
                         (const int64_t[]){quant->rows, (int64_t)scales->count / quant->rows});
    else if (quant->packed && zeros->dtype == MT_U8)
        zeros = unpacked(arena, zeros, quant->element, scales->rank, scales->dims);
    recipe->zero_points = zeros;
    return zeros && (zeros->count == 1 || zeros->count == scales->count)
               ? NULL
               : "it has not one zero point for each scale";
}

const char *mt_quant_factors(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, mt_recipe *out)
{
    bool saturates = quant->scale_kind != MT_SCALE_LOG2 && mt_node_int(quant->node, "saturate", 1);
    *out = (mt_recipe){saturates ? MT_SATURATE : MT_OVERFLOW};
    if (!mt_dtype_is_float(quant->element) && !mt_dtype_is_integer(quant->element))
        return "its codes are not of a known type of number";
    if (quant->order)
        return mt_arena_printf(arena, "'%s' reorders its blocks", quant->order->name);
    const char *problem = mt_quant_misfit(arena, quant);
    if (!problem)
        problem = read_scales(arena, graph, quant, &out->scales);
    return problem ? problem : read_zero_points(arena, graph, quant, out);
}

const char *mt_quant_recipe(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, uint32_t rank,
                            const int64_t *dims, mt_recipe *out)
{
    const char *problem = mt_quant_factors(arena, graph, quant, out);
    if (problem)
        return problem;
    assert(out->scales);
    int64_t axis = mt_quant_axis(quant, rank);
    if (out->scales->count > 1 && axis >= 0)
        out->slicing = mt_slicing_along(rank, dims, (uint32_t)axis, (uint64_t)quant->block);
    return mt_slice_count(&out->slicing) == out->scales->count ? NULL : "its scales do not fit its shape";
}

static const char *read_stored_codes(mt_arena *arena, const mt_graph *graph, const mt_quant *quant,
                                     const mt_tensor **out)
{
    const char *problem = stored(arena, graph, "data", quant->codes, out);
    assert(problem || *out);
    if (problem || !quant->element || (!quant->packed && (*out)->dtype == quant->element))
        return problem;
    const mt_type *type = mt_quant_type(arena, quant);
    uint32_t rank = type->rank > 0 ? (uint32_t)type->rank : 0;
    int64_t *dims = MT_NEW_ARRAY(arena, int64_t, rank);
    for (uint32_t i = 0; i < rank; i++)
        dims[i] = type->dims[i].size;
    *out = unpacked(arena, *out, quant->element, rank, dims);
    const char *misfit = mt_quant_misfit(arena, quant);
    return misfit || *out ? misfit : "its data does not hold the codes that its shape needs";
}

static const char *encode(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, mt_quant_data *out)
{
    const char *problem = stored(arena, graph, "data", quant->wide, &out->wide);
    if (!problem)
        problem = mt_quant_recipe(arena, graph, quant, out->wide->rank, out->wide->dims, &out->recipe);
    if (!problem)
        out->codes = mt_tensor_derive(arena, out->wide, quant->element, &out->recipe);
    return problem;
}

const char *mt_quant_read(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, mt_quant_data *out)
{
    *out = (mt_quant_data){0};
    mt_quant source;
    bool is_encoded = mt_quant_at(graph, mt_value_producer(graph, quant->codes), 0, &source) &&
                      source.role == MT_QUANT_ENCODES && source.codes == quant->codes;
    const char *problem =
        is_encoded ? encode(arena, graph, &source, out) : read_stored_codes(arena, graph, quant, &out->codes);
    if (!problem)
        problem = mt_quant_recipe(arena, graph, quant, out->codes->rank, out->codes->dims, &out->recipe);
    if (problem)
        return problem;
    mt_recipe back = out->recipe;
    back.dequantize = true;
    back.overflow = MT_OVERFLOW;
    out->numbers = mt_tensor_derive(arena, out->codes, MT_F32, &back);
    return NULL;
}

bool mt_quant_bounds(mt_arena *arena, const mt_graph *graph, const mt_quant *quant, double *low, double *high)
{
    mt_recipe recipe;
    if (!mt_dtype_is_integer(quant->element) || !mt_quant_is_per_tensor(quant) ||
        mt_quant_recipe(arena, graph, quant, 0, NULL, &recipe))
        return false;
    double scale = mt_tensor_at(recipe.scales, 0);
    double zero = recipe.zero_points ? mt_tensor_at(recipe.zero_points, 0) : 0;
    *low = (mt_dtype_row(quant->element)->lowest - zero) * scale;
    *high = (mt_dtype_row(quant->element)->max - zero) * scale;
    return scale > 0 && isfinite(scale);
}

static double step_at(mt_dtype element, double code)
{
    const mt_dtype_info *row = mt_dtype_row(element);
    if (row->class != MT_CLASS_FLOAT)
        return 1;
    return ldexp(1, ilogb(fmax(fabs(code), row->min_normal)) - row->mantissa_bits);
}

/* A number is spread evenly over its step, so the mean of its squared error is a twelfth of the step's
 * square. */
double mt_quant_rounding_error(const mt_quant_data *data)
{
    enum { RUN = 128, RUNS = 128 };
    uint64_t total = data->codes->count, stride = total / RUNS > RUN ? (total / RUNS) | 1 : RUN;
    double steps = 0, signal = 0;
    for (uint64_t first = 0; first < total; first += stride) {
        size_t count = total - first < RUN ? (size_t)(total - first) : RUN;
        double codes[RUN], numbers[RUN];
        mt_tensor_read(data->codes, first, count, MT_F64, codes);
        mt_tensor_read(data->numbers, first, count, MT_F64, numbers);
        uint64_t held = UINT64_MAX; /* a scale may be dear to read, if a pass makes it on demand */
        double scale = 0;
        for (size_t i = 0; i < count; i++) {
            if (!isfinite(numbers[i]))
                continue;
            uint64_t slice = mt_slice_run_at(&data->recipe.slicing, first + i, 1).slice;
            if (slice != held)
                scale = mt_tensor_at(data->recipe.scales, held = slice);
            double step = step_at(data->codes->dtype, codes[i]) * scale;
            steps += step * step;
            signal += numbers[i] * numbers[i];
        }
    }
    return signal > 0 ? sqrt(steps / 12 / signal) : NAN;
}

uint64_t mt_count_at_i32_limit(const mt_tensor *codes, uint64_t *first_found)
{
    const double limit = 0x1p31 - 128; /* a quantiser that works in f32 stops at this */
    if (codes->dtype != MT_I32 || codes->storage == MT_STORED_SPARSE || mt_tensor_verify(codes))
        return 0;
    uint64_t found = 0;
    for (uint64_t first = 0; first < codes->count; first += BLOCK) {
        size_t count = codes->count - first < BLOCK ? (size_t)(codes->count - first) : BLOCK;
        double block[BLOCK];
        mt_tensor_read(codes, first, count, MT_F64, block);
        for (size_t i = 0; i < count; i++)
            if (fabs(block[i]) >= limit && !found++)
                *first_found = first + i;
    }
    return found;
}

mt_levels mt_count_levels(const mt_tensor *codes)
{
    unsigned bits = mt_dtype_row(codes->dtype)->bits;
    if (bits > MOST_COUNTED_BITS)
        return (mt_levels){0};
    mt_levels levels = {0, 1U << bits};
    bool seen[1 << MOST_COUNTED_BITS] = {0};
    uint16_t buffer[BLOCK];
    for (uint64_t first = 0; first < codes->count && levels.used < levels.possible; first += BLOCK) {
        size_t count = codes->count - first < BLOCK ? (size_t)(codes->count - first) : BLOCK;
        if (first && first / BLOCK % BLOCKS_PER_REPORT == 0)
            mt_progress("Counting levels", first, codes->count);
        const uint8_t *bytes = mt_tensor_view(codes, first, count, buffer);
        for (size_t bit = 0; bit < count * bits; bit += bits) {
            unsigned pair = bytes[bit / 8] | (bit % 8 + bits > 8 ? (unsigned)bytes[bit / 8 + 1] << 8 : 0);
            unsigned code = pair >> bit % 8 & (levels.possible - 1);
            levels.used += !seen[code];
            seen[code] = true;
        }
    }
    return levels;
}
