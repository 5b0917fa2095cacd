#include "core/graph/tensor.h"

#include "core/graph/varints.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are read in place, as little-endian");

/* Elements are made this many at a time, on the stack. A multiple of 8 keeps every block on a byte boundary.
 */
enum { BLOCK = 1024, SMALLEST_WITH_MEMO = 1024 };
#define MOST_ELEMENTS (UINT64_C(1) << 56)

static void release_memo(void *resource)
{
    mt_tensor_memo *memo = resource;
    free(memo->stats);
    free(memo->varint_index);
}

static const char *count_elements(uint32_t rank, const int64_t *dims, uint64_t *count)
{
    bool empty = false, too_many = false;
    uint64_t product = 1;
    for (uint32_t i = 0; i < rank; i++) {
        if (dims[i] < 0)
            return "its shape has a negative dimension";
        empty |= dims[i] == 0;
        too_many |= __builtin_mul_overflow(product, (uint64_t)dims[i], &product) || product > MOST_ELEMENTS;
    }
    if (too_many && !empty)
        return "its shape is beyond the limit of 2^56 elements";
    *count = empty ? 0 : product;
    return NULL;
}

mt_tensor *mt_tensor_new(mt_arena *arena, mt_dtype dtype, uint32_t rank, const int64_t *dims)
{
    mt_tensor *tensor = MT_NEW(arena, mt_tensor);
    tensor->dtype = dtype;
    tensor->rank = rank;
    tensor->dims = mt_arena_copy(arena, dims, rank, sizeof *dims);
    tensor->problem = count_elements(rank, dims, &tensor->count);
    if (tensor->count >= SMALLEST_WITH_MEMO) {
        tensor->memo = MT_NEW(arena, mt_tensor_memo);
        mt_arena_own(arena, release_memo, tensor->memo);
    }
    return tensor;
}

static size_t packed_size(mt_dtype dtype, uint64_t count)
{
    return (size_t)((count * mt_dtype_row(dtype)->bits + 7) / 8);
}

const mt_tensor *mt_tensor_from(mt_arena *arena, mt_dtype dtype, uint32_t rank, const int64_t *dims,
                                mt_dtype from, const void *values)
{
    mt_tensor *tensor = mt_tensor_new(arena, dtype, rank, dims);
    tensor->size = packed_size(dtype, tensor->count);
    uint8_t *bytes = mt_arena_alloc(arena, tensor->size, 1);
    if (tensor->size && from == dtype)
        memcpy(bytes, values, tensor->size);
    else if (tensor->size)
        mt_convert(from, values, dtype, bytes, tensor->count, MT_OVERFLOW);
    tensor->bytes = bytes;
    return tensor;
}

const mt_tensor *mt_tensor_scalar(mt_arena *arena, mt_dtype dtype, double value)
{
    return mt_tensor_from(arena, dtype, 0, NULL, MT_F64, &value);
}

const mt_tensor *mt_tensor_ints(mt_arena *arena, size_t count, const int64_t *values)
{
    int64_t length = (int64_t)count;
    return mt_tensor_from(arena, MT_I64, 1, &length, MT_I64, values);
}

static bool is_plain(const mt_recipe *recipe)
{
    return !recipe || (recipe->overflow == MT_OVERFLOW && !recipe->same_bits && !recipe->scales &&
                       !recipe->ceiling && !recipe->make);
}

static bool is_exact_widening(const mt_tensor *tensor)
{
    return tensor->storage == MT_STORED_DERIVED && is_plain(tensor->recipe) &&
           mt_dtype_holds_all(tensor->dtype, tensor->source->dtype);
}

const mt_tensor *mt_tensor_derive(mt_arena *arena, const mt_tensor *source, mt_dtype dtype,
                                  const mt_recipe *recipe)
{
    static const mt_recipe plain;
    if (is_plain(recipe) && source->dtype != dtype && is_exact_widening(source))
        source = source->source; /* so that converting back and forth does not build a chain */
    if (is_plain(recipe) && source->dtype == dtype)
        return source;

    mt_tensor *tensor = mt_tensor_new(arena, dtype, source->rank, source->dims);
    tensor->external = source->external;
    tensor->problem = source->problem;
    tensor->origin = source->origin;
    if (source->storage == MT_STORED_SPARSE) {
        tensor->storage = MT_STORED_SPARSE;
        tensor->source = mt_tensor_derive(arena, source->source, dtype, recipe);
        tensor->indices = source->indices;
        return tensor;
    }
    if (!tensor->problem && !mt_tensor_readable(source))
        tensor->problem = "it does not hold real numbers";
    tensor->storage = MT_STORED_DERIVED;
    tensor->source = source;
    tensor->recipe = is_plain(recipe) ? &plain : mt_arena_copy(arena, recipe, 1, sizeof *recipe);
    assert(!tensor->recipe->same_bits || mt_dtype_row(dtype)->bits == mt_dtype_row(source->dtype)->bits);
    return tensor;
}

static const mt_tensor *rearranged(mt_arena *arena, const mt_tensor *source, mt_tensor *tensor,
                                   uint64_t row_step, uint64_t column_step)
{
    assert(mt_tensor_readable(source) && source->storage != MT_STORED_SPARSE && tensor->count);
    uint32_t rank = tensor->rank;
    mt_recipe recipe = {.same_bits = true, .row_step = row_step, .column_step = column_step};
    recipe.columns = rank ? (uint64_t)tensor->dims[rank - 1] : 1;
    recipe.rows = column_step == 1 ? tensor->count / recipe.columns : (uint64_t)tensor->dims[rank - 2];
    tensor->external = source->external;
    tensor->storage = MT_STORED_DERIVED;
    tensor->source = source;
    tensor->recipe = mt_arena_copy(arena, &recipe, 1, sizeof recipe);
    return tensor;
}

const mt_tensor *mt_tensor_unpack(mt_arena *arena, const mt_tensor *source, mt_dtype dtype, uint32_t rank,
                                  const int64_t *dims, uint64_t row_step)
{
    return rearranged(arena, source, mt_tensor_new(arena, dtype, rank, dims), row_step, 1);
}

const mt_tensor *mt_tensor_copy(mt_arena *arena, const mt_tensor *tensor)
{
    mt_tensor *copy = mt_tensor_new(arena, tensor->dtype, tensor->rank, tensor->dims);
    copy->size = (size_t)mt_tensor_bytes(copy);
    uint8_t *bytes = mt_arena_alloc(arena, copy->size, 1);
    mt_tensor_read(tensor, 0, (size_t)copy->count, copy->dtype, bytes);
    copy->bytes = bytes;
    return copy;
}

const mt_tensor *mt_tensor_transpose(mt_arena *arena, const mt_tensor *source)
{
    uint32_t rank = source->rank;
    int64_t *dims = mt_arena_copy(arena, source->dims, rank, sizeof *dims);
    dims[rank - 2] = source->dims[rank - 1];
    dims[rank - 1] = source->dims[rank - 2];
    uint64_t rows = (uint64_t)dims[rank - 2];
    return rearranged(arena, source, mt_tensor_new(arena, source->dtype, rank, dims),
                      rows > 1 ? 1 : (uint64_t)dims[rank - 1], rows);
}

bool mt_tensor_same_shape(const mt_tensor *a, const mt_tensor *b)
{
    return a->rank == b->rank && (!a->rank || memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0);
}

bool mt_tensor_readable(const mt_tensor *tensor)
{
    mt_dtype dtype = tensor->dtype;
    return !tensor->problem && (mt_dtype_is_float(dtype) || mt_dtype_is_integer(dtype) || dtype == MT_BOOL);
}

const char *mt_tensor_verify(const mt_tensor *tensor)
{
    if (tensor->problem)
        return tensor->problem;
    if (tensor->storage == MT_STORED_VARINTS && mt_varints_stored(tensor) != mt_varints_needed(tensor))
        return "it does not hold as many numbers as its shape needs";
    return tensor->source ? mt_tensor_verify(tensor->source) : NULL;
}

/* ---- Making a block of at most BLOCK elements, in the tensor's own type */

/* `to` starts out zero. */
static void copy_bits(uint8_t *to, uint64_t to_bit, const uint8_t *from, uint64_t from_bit, uint64_t count)
{
    if (to_bit % 8 == 0 && from_bit % 8 == 0) {
        memcpy(to + to_bit / 8, from + from_bit / 8, count / 8);
        to_bit += count / 8 * 8;
        from_bit += count / 8 * 8;
        count %= 8;
    }
    for (; count; count--, to_bit++, from_bit++)
        to[to_bit / 8] |= (uint8_t)((from[from_bit / 8] >> from_bit % 8 & 1) << to_bit % 8);
}

static void make_from_varints(const mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out)
{
    unsigned bits = mt_dtype_row(tensor->dtype)->bits, each = mt_varint_elements(tensor->dtype);
    size_t lead = first % each;
    uint64_t entries[BLOCK];
    mt_varints_decode(tensor, first / each, (lead + count + each - 1) / each, entries);
    if (bits < 8) {
        memset(out, 0, packed_size(tensor->dtype, count));
        for (size_t i = 0; i < count; i++)
            copy_bits(out, i * bits, (const uint8_t *)&entries[(lead + i) / each], (lead + i) % each * bits,
                      bits);
    } else if (bits == 16) { /* the one large case: half-precision weights */
        for (size_t i = 0; i < count; i++)
            memcpy(out + i * 2, &entries[i], 2);
    } else {
        for (size_t i = 0; i < count; i++)
            memcpy(out + i * (bits / 8), &entries[i], bits / 8);
    }
}

/* For each element, what `by_slice` holds for its slice. */
static void spread(const mt_slicing *slicing, const mt_tensor *by_slice, uint64_t first, size_t count,
                   float *out)
{
    enum { AHEAD = 64 };
    static const mt_slicing whole;
    float held[AHEAD];
    uint64_t held_from = 0, held_count = 0;
    for (size_t done = 0; done < count;) {
        mt_slice_run run =
            mt_slice_run_at(by_slice->count == 1 ? &whole : slicing, first + done, count - done);
        if (!run.shared) {
            mt_tensor_read(by_slice, run.slice, (size_t)run.length, MT_F32, out + done);
        } else if (run.slice - held_from >= held_count) {
            held_from = run.slice;
            held_count = by_slice->count - run.slice < AHEAD ? by_slice->count - run.slice : AHEAD;
            mt_tensor_read(by_slice, held_from, (size_t)held_count, MT_F32, held);
        }
        for (size_t i = 0; run.shared && i < run.length; i++)
            out[done + i] = held[run.slice - held_from];
        done += (size_t)run.length;
    }
}

static void apply_scales(const mt_tensor *tensor, uint64_t first, size_t count, float *values)
{
    const mt_recipe *recipe = tensor->recipe;
    float scales[BLOCK], zeros[BLOCK];
    spread(&recipe->slicing, recipe->scales, first, count, scales);
    if (recipe->zero_points)
        spread(&recipe->slicing, recipe->zero_points, first, count, zeros);
    if (recipe->dequantize) {
        for (size_t i = 0; recipe->zero_points && i < count; i++)
            values[i] -= zeros[i];
        for (size_t i = 0; i < count; i++)
            values[i] *= scales[i];
        return;
    }
    for (size_t i = 0; i < count; i++)
        values[i] /= scales[i];
    if (mt_dtype_is_integer(tensor->dtype))
        for (size_t i = 0; i < count; i++)
            values[i] = rintf(values[i]);
    for (size_t i = 0; recipe->zero_points && i < count; i++)
        values[i] += zeros[i];
}

static void copy_source_bits(uint8_t *to, uint64_t to_bit, const mt_tensor *source, uint64_t from_bit,
                             uint64_t count)
{
    if (source->storage == MT_STORED_PACKED) {
        copy_bits(to, to_bit, source->bytes, from_bit, count);
        return;
    }
    uint64_t block[BLOCK + 2];
    unsigned bits = mt_dtype_row(source->dtype)->bits;
    size_t elements = (size_t)((from_bit % bits + count + bits - 1) / bits);
    copy_bits(to, to_bit, mt_tensor_view(source, from_bit / bits, elements, block), from_bit % bits, count);
}

static void make_rearranged(const mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out)
{
    const mt_recipe *recipe = tensor->recipe;
    unsigned bits = mt_dtype_row(tensor->dtype)->bits;
    memset(out, 0, packed_size(tensor->dtype, count));
    for (uint64_t done = 0; done < count;) {
        uint64_t within = (first + done) % (recipe->rows * recipe->columns),
                 column = within % recipe->columns;
        uint64_t from = first + done - within + within / recipe->columns * recipe->row_step +
                        column * recipe->column_step;
        uint64_t length = recipe->columns - column < count - done ? recipe->columns - column : count - done;
        uint64_t together = recipe->column_step == 1 ? length : 1;
        for (uint64_t i = 0; i < length; i += together)
            copy_source_bits(out, (done + i) * bits, tensor->source, (from + i * recipe->column_step) * bits,
                             together * bits);
        done += length;
    }
}

static double clamp_magnitude(const mt_recipe *recipe, double value)
{
    if (value == 0 || isnan(value))
        return value;
    return copysign(fmin(fmax(fabs(value), recipe->floor), recipe->ceiling), value);
}

static void make_derived(const mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out)
{
    const mt_recipe *recipe = tensor->recipe;
    union {
        float floats[BLOCK];
        double doubles[BLOCK];
    } block;
    if (recipe->columns) {
        make_rearranged(tensor, first, count, out);
    } else if (recipe->same_bits) {
        mt_tensor_read(tensor->source, first, count, tensor->source->dtype, out);
    } else if (recipe->scales) {
        mt_tensor_read(tensor->source, first, count, MT_F32, block.floats);
        apply_scales(tensor, first, count, block.floats);
        for (size_t i = 0; recipe->ceiling && i < count; i++)
            block.floats[i] = (float)clamp_magnitude(recipe, block.floats[i]);
        mt_convert(MT_F32, block.floats, tensor->dtype, out, count, recipe->overflow);
    } else if (recipe->ceiling) {
        mt_tensor_read(tensor->source, first, count, MT_F64, block.doubles);
        for (size_t i = 0; i < count; i++)
            block.doubles[i] = clamp_magnitude(recipe, block.doubles[i]);
        mt_convert(MT_F64, block.doubles, tensor->dtype, out, count, recipe->overflow);
    } else {
        const void *source = mt_tensor_view(tensor->source, first, count, &block);
        mt_convert(tensor->source->dtype, source, tensor->dtype, out, count, recipe->overflow);
    }
}

/* Indices are flat, or a row of coordinates each. */
static uint64_t sparse_position(const mt_tensor *tensor, uint64_t entry)
{
    if (tensor->indices->rank == 1)
        return (uint64_t)mt_tensor_int_at(tensor->indices, entry);
    uint64_t position = 0;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        position = position * (uint64_t)tensor->dims[axis] +
                   (uint64_t)mt_tensor_int_at(tensor->indices, entry * tensor->rank + axis);
    return position;
}

static void make_from_sparse(const mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out)
{
    uint64_t entry = 0;
    for (uint64_t end = tensor->source->count; entry < end;) { /* ONNX requires rising indices */
        uint64_t middle = entry + (end - entry) / 2;
        if (sparse_position(tensor, middle) < first)
            entry = middle + 1;
        else
            end = middle;
    }
    memset(out, 0, packed_size(tensor->dtype, count));
    unsigned bits = mt_dtype_row(tensor->dtype)->bits;
    for (; entry < tensor->source->count; entry++) {
        uint64_t index = sparse_position(tensor, entry) - first, element = 0;
        if (index >= count)
            break;
        copy_bits(out, index * bits, mt_tensor_view(tensor->source, entry, 1, &element), 0, bits);
    }
}

static void make_block(const mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out)
{
    unsigned bits = mt_dtype_row(tensor->dtype)->bits;
    if (tensor->storage == MT_STORED_DERIVED) {
        make_derived(tensor, first, count, out);
    } else if (tensor->storage == MT_STORED_VARINTS) {
        make_from_varints(tensor, first, count, out);
    } else if (tensor->storage == MT_STORED_SPARSE) {
        make_from_sparse(tensor, first, count, out);
    } else { /* packed, but beginning inside a byte */
        memset(out, 0, packed_size(tensor->dtype, count));
        copy_bits(out, 0, tensor->bytes, first * bits, (uint64_t)count * bits);
    }
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool is_transpose_of_bytes(const mt_tensor *tensor)
{
    return tensor->storage == MT_STORED_DERIVED && tensor->recipe->column_step > 1 &&
           mt_dtype_row(tensor->dtype)->bits % 8 == 0;
}

/* Column by column, so that the source is read in runs: one that is derived is dear to read by the element.
 */
static void make_transposed(const mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out)
{
    uint64_t rows = tensor->recipe->rows, columns = tensor->recipe->columns, block[BLOCK];
    size_t width = mt_dtype_row(tensor->dtype)->bits / 8;
    assert(columns > 0);
    for (uint64_t done = 0, length; done < count; done += length) {
        uint64_t within = (first + done) % (rows * columns), matrix = first + done - within;
        length = least(least(count - done, rows * columns - within), BLOCK * columns);
        for (uint64_t i = 0; i < least(length, columns); i++) {
            uint64_t top = matrix + (within + i) % columns * rows + (within + i) / columns;
            size_t height = (size_t)((length - i - 1) / columns + 1);
            const uint8_t *run = mt_tensor_view(tensor->source, top, height, block);
            for (size_t r = 0; r < height; r++)
                memcpy(out + (done + i + r * columns) * width, run + r * width, width);
        }
    }
}

const void *mt_tensor_view(const mt_tensor *tensor, uint64_t first, size_t count, void *buffer)
{
    assert(!tensor->problem && tensor->storage != MT_STORED_STRINGS);
    assert(first <= tensor->count && count <= tensor->count - first);
    if (count && tensor->storage == MT_STORED_PACKED && first * mt_dtype_row(tensor->dtype)->bits % 8 == 0)
        return tensor->bytes + packed_size(tensor->dtype, first);
    if (count && tensor->storage == MT_STORED_DERIVED && tensor->recipe->make) {
        tensor->recipe->make(tensor, first, count, buffer);
        return buffer;
    }
    if (is_transpose_of_bytes(tensor)) {
        make_transposed(tensor, first, count, buffer);
        return buffer;
    }
    for (size_t done = 0; done < count; done += BLOCK)
        make_block(tensor, first + done, count - done < BLOCK ? count - done : BLOCK,
                   (uint8_t *)buffer + packed_size(tensor->dtype, done));
    return buffer;
}

void mt_tensor_read(const mt_tensor *tensor, uint64_t first, size_t count, mt_dtype as, void *out)
{
    if (as == tensor->dtype) {
        const void *elements = mt_tensor_view(tensor, first, count, out);
        if (elements != out)
            memcpy(out, elements, packed_size(as, count));
        return;
    }
    uint64_t block[BLOCK];
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t now = count - done < BLOCK ? count - done : BLOCK;
        mt_convert(tensor->dtype, mt_tensor_view(tensor, first + done, now, block), as,
                   (uint8_t *)out + packed_size(as, done), now, MT_OVERFLOW);
    }
}

double mt_tensor_at(const mt_tensor *tensor, uint64_t index)
{
    double value = 0;
    mt_tensor_read(tensor, index, 1, MT_F64, &value);
    return value;
}

int64_t mt_tensor_int_at(const mt_tensor *tensor, uint64_t index)
{
    int64_t value = 0;
    mt_tensor_read(tensor, index, 1, MT_I64, &value);
    return value;
}

uint64_t mt_tensor_bytes(const mt_tensor *tensor)
{
    if (tensor->storage == MT_STORED_SPARSE)
        return mt_tensor_bytes(tensor->source) + mt_tensor_bytes(tensor->indices);
    uint64_t bytes = 0;
    return mt_dtype_bytes(tensor->dtype, tensor->count, &bytes) ? bytes : 0;
}
