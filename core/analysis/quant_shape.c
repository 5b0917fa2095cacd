/* What the types say of a quantised tensor: its format, its shape, and whether its parts fit together. */
#include "core/analysis/quant.h"

#include "core/graph/query.h"

#include <inttypes.h>

/* -1 unless every dimension is known. */
static int64_t element_count(const mt_type *type)
{
    int64_t count = mt_type_rank(type) == MT_RANK_UNKNOWN ? -1 : 1;
    for (int32_t i = 0; i < mt_type_rank(type); i++)
        if (type->dims[i].size < 0 || __builtin_mul_overflow(count, type->dims[i].size, &count))
            return -1;
    return count;
}

const mt_format *mt_quant_format(const mt_quant *quant)
{
    if (quant->role == MT_QUANT_ROUNDS)
        return mt_format_of(quant->element, (uint64_t)quant->block, MT_E4M3FN);
    mt_dtype scale = quant->scale_kind == MT_SCALE_E8M0_BITS   ? MT_E8M0
                     : quant->scale_kind == MT_SCALE_E4M3_BITS ? MT_E4M3FN
                                                               : mt_value_dtype(quant->scale);
    return mt_format_of(quant->element, (uint64_t)quant->block, scale);
}

const char *mt_quant_format_name(const mt_quant *quant)
{
    if (quant->default_zero_point && !quant->zero_point) /* signed, and stored with an offset */
        return quant->element == MT_U8 ? "i8" : quant->element == MT_U4 ? "i4" : "i2";
    const mt_format *format = mt_quant_format(quant);
    return format ? format->name : mt_dtype_name(quant->element);
}

bool mt_quant_is_per_tensor(const mt_quant *quant)
{
    return !quant->block && (!quant->scale || element_count(quant->scale->type) == 1);
}

const char *mt_quant_text(mt_arena *arena, const mt_quant *quant)
{
    const mt_format *format = mt_quant_format(quant);
    const char *name = mt_quant_format_name(quant);
    if (quant->block && !(format && format->kind == MT_FORMAT_BLOCKED))
        return mt_arena_printf(arena, "%s in blocks of %" PRId64, name, quant->block);
    bool per_channel = !quant->block && quant->scale && element_count(quant->scale->type) > 1;
    return per_channel ? mt_arena_printf(arena, "%s per channel", name) : name;
}

int64_t mt_quant_axis(const mt_quant *quant, int64_t rank)
{
    int64_t axis = quant->axis;
    return axis < -rank || axis >= rank ? -1 : axis < 0 ? axis + rank : axis;
}

static int64_t codes_in_a_byte(const mt_quant *quant)
{
    return quant->packed && quant->element ? 8 / mt_dtype_row(quant->element)->bits : 1;
}

static const mt_value *data_of(const mt_quant *quant)
{
    return quant->role != MT_QUANT_DECODES && quant->wide ? quant->wide : quant->codes;
}

const mt_type *mt_quant_type(mt_arena *arena, const mt_quant *quant)
{
    if (quant->rows)
        return mt_type_tensor(arena, quant->element, 2, (const mt_dim[]){{quant->rows}, {quant->columns}});
    const mt_type *stored = data_of(quant) ? data_of(quant)->type : NULL;
    int32_t rank = mt_type_rank(stored);
    if (rank <= 0)
        return mt_type_tensor(arena, quant->element, rank, NULL);
    mt_dim *dims = mt_arena_copy(arena, stored->dims, (size_t)rank, sizeof *dims);
    int64_t *last = &dims[rank - 1].size;
    if (*last >= 0 && __builtin_mul_overflow(*last, codes_in_a_byte(quant), last))
        *last = MT_DIM_UNKNOWN;
    return mt_type_tensor(arena, quant->element, rank, dims);
}

/* ---- Misfits */

static int64_t divide_up(int64_t count, int64_t each)
{
    return count / each + (count % each != 0);
}

static const char *count_misfit(mt_arena *arena, const char *what, const mt_value *value, int64_t rows,
                                int64_t each)
{
    int64_t count = value ? element_count(value->type) : -1;
    if (count < 0 || (rows ? count % rows == 0 && count / rows == each : count == 0))
        return NULL;
    return mt_arena_printf(arena, "its %s '%s' has %" PRId64 " elements; expected %.0f", what, value->name,
                           count, (double)rows * (double)each);
}

static const char *zero_point_misfit(mt_arena *arena, const mt_quant *quant, int64_t rows, int64_t each)
{
    bool packed = mt_value_dtype(quant->zero_point) == MT_U8;
    return count_misfit(arena, "zero point", quant->zero_point, rows,
                        packed ? divide_up(each, codes_in_a_byte(quant)) : each);
}

static const char *matrix_misfit(mt_arena *arena, const mt_quant *quant)
{
    int64_t blocks = divide_up(quant->columns, quant->block), bytes;
    if (__builtin_mul_overflow(blocks, divide_up(quant->block, codes_in_a_byte(quant)), &bytes))
        return "its block_size is too large";
    const char *misfit = count_misfit(arena, "weight", quant->codes, quant->rows, bytes);
    if (!misfit)
        misfit = count_misfit(arena, "scale", quant->scale, quant->rows, blocks);
    return misfit ? misfit : zero_point_misfit(arena, quant, quant->rows, blocks);
}

static const char *block_misfit(mt_arena *arena, const mt_quant *quant, const mt_type *data, int64_t axis)
{
    const mt_type *scale = quant->scale->type;
    mt_dim *dims = mt_arena_copy(arena, data->dims, (size_t)data->rank, sizeof *dims);
    dims[axis] = (mt_dim){dims[axis].size < 0 ? MT_DIM_UNKNOWN : divide_up(dims[axis].size, quant->block)};
    const mt_type *wanted = mt_type_tensor(arena, scale->dtype, data->rank, dims);

    /* A fused operator may leave out the axis of which a block takes the whole. */
    bool fits = scale->rank == data->rank;
    for (int32_t i = 0; fits && i < data->rank; i++)
        fits = dims[i].size < 0 || scale->dims[i].size < 0 || dims[i].size == scale->dims[i].size;
    if (fits || (quant->role == MT_QUANT_OPERAND && element_count(wanted) == element_count(scale)))
        return NULL;
    return mt_arena_printf(arena,
                           "its scale '%s' has shape %s, but blocks of %" PRId64 " on axis %" PRId64
                           " of '%s' %s need %s",
                           quant->scale->name, mt_shape_text(arena, scale), quant->block, axis,
                           data_of(quant)->name, mt_shape_text(arena, data), mt_shape_text(arena, wanted));
}

static const char *channel_misfit(mt_arena *arena, const mt_quant *quant, const mt_type *data, int64_t axis)
{
    const mt_value *scale = quant->scale;
    if (scale->type->rank > 1 && quant->wide)
        return mt_arena_printf(arena,
                               "its scale '%s' has shape %s; without a block_size it must have rank 0 or 1",
                               scale->name, mt_shape_text(arena, scale->type));
    int64_t count = element_count(scale->type), length = data->dims[axis].size;
    if (scale->type->rank > 1 || count < 0 || length < 0 || count == length)
        return NULL;
    return mt_arena_printf(
        arena, "its scale '%s' has %" PRId64 " elements, but axis %" PRId64 " of '%s' has %" PRId64,
        scale->name, count, axis, data_of(quant)->name, length);
}

static const char *scale_misfit(mt_arena *arena, const mt_quant *quant)
{
    const mt_type *data = mt_quant_type(arena, quant);
    if (mt_quant_is_per_tensor(quant) || data->rank == MT_RANK_UNKNOWN ||
        (!quant->block && element_count(quant->scale->type) < 0))
        return NULL;
    int64_t axis = mt_quant_axis(quant, data->rank);
    if (axis < 0)
        return mt_arena_printf(arena, "its scale '%s' runs along axis %" PRId64 ", but '%s' has rank %d",
                               quant->scale->name, quant->axis, data_of(quant)->name, data->rank);
    return quant->block ? block_misfit(arena, quant, data, axis) : channel_misfit(arena, quant, data, axis);
}

const char *mt_quant_misfit(mt_arena *arena, const mt_quant *quant)
{
    if (quant->block < 0)
        return mt_arena_printf(arena, "its block_size is %" PRId64, quant->block);
    if (quant->rows)
        return quant->element ? matrix_misfit(arena, quant) : NULL;
    const mt_type *scale = quant->scale ? quant->scale->type : NULL;
    if (mt_type_rank(scale) == MT_RANK_UNKNOWN)
        return NULL;
    const char *misfit = scale_misfit(arena, quant);
    int64_t count = element_count(scale), each = scale->rank ? scale->dims[scale->rank - 1].size : 1;
    bool has_one_zero_point = quant->zero_point && element_count(quant->zero_point->type) == 1;
    if (misfit || count <= 0 ||
        (has_one_zero_point && !quant->wide)) /* fused operators spread a single one */
        return misfit;
    return zero_point_misfit(arena, quant, count / each, each);
}
