/* Tensors. Weights are never copied: a tensor is a range of a mapped file, or another tensor and a recipe,
 * and its bytes are made when something reads them. Tensors are immutable; reading is thread-safe, and
 * neither allocates from an arena nor unwinds. */
#ifndef MT_GRAPH_TENSOR_H
#define MT_GRAPH_TENSOR_H

#include "core/base/file.h"
#include "core/graph/slicing.h"
#include "core/numeric/convert.h"

typedef struct {
    const char *chars; /* followed by a NUL, but may hold one too */
    size_t length;
} mt_string;

typedef enum {
    MT_STORED_PACKED,  /* `bytes` holds the elements as raw_data does */
    MT_STORED_VARINTS, /* `bytes` holds protobuf varints */
    MT_STORED_DERIVED, /* `source` and `recipe` make them */
    MT_STORED_SPARSE,  /* `source` holds the values at `indices`; the rest is zero */
    MT_STORED_STRINGS, /* not readable as numbers */
} mt_storage;

struct mt_tensor;

/* element = convert(clamp(scale(source element))). All zero is a plain conversion. */
typedef struct {
    mt_overflow overflow;
    bool same_bits; /* relabel the source's bits instead of converting */
    /* With `same_bits` and `columns`, the tensor is a stack of matrices whose elements lie at these steps. */
    uint64_t rows, columns, row_step, column_step;
    /* In f32: x / scale + zero point, to the nearest for an integer type; or (x - zero point) * scale. There
     * is a scale for each slice, and as many zero points, one, or none. */
    const struct mt_tensor *scales, *zero_points;
    mt_slicing slicing;
    bool dequantize;
    /* If `ceiling` is set, magnitudes that are not zero move into [floor, ceiling], keeping their sign. */
    double floor, ceiling;
    /* If set, this makes any range of the elements instead, in the tensor's own type. */
    void (*make)(const struct mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out);
    const void *context;
} mt_recipe;

/* Results that are dear to compute again. Each is set once, to memory from malloc. */
typedef struct {
    void *_Atomic stats;
    void *_Atomic varint_index;
} mt_tensor_memo;

typedef struct mt_tensor {
    mt_dtype dtype;
    mt_storage storage;
    uint32_t rank;
    bool external; /* it, or what it derives from, was stored outside the model file */
    const int64_t *dims;
    uint64_t count;
    const uint8_t *bytes; /* unaligned */
    size_t size;
    const struct mt_tensor *source, *indices;
    const mt_recipe *recipe;
    const mt_string *strings; /* of a tensor of strings */
    const char *problem;  /* why the data cannot be read (missing, or not what the shape needs), or NULL */
    mt_tensor_memo *memo; /* NULL for a small tensor */
    const void *origin;   /* the file's message, for the fields that we do not interpret */
} mt_tensor;

/* A tensor with a copy of `dims` and no data yet, for the caller to finish. Bad dims set `problem`. */
mt_tensor *mt_tensor_new(mt_arena *arena, mt_dtype dtype, uint32_t rank, const int64_t *dims);

/* A small tensor with its own copy of `values`, which are of type `from` and are converted to `dtype`. */
const mt_tensor *mt_tensor_from(mt_arena *arena, mt_dtype dtype, uint32_t rank, const int64_t *dims,
                                mt_dtype from, const void *values);
const mt_tensor *mt_tensor_scalar(mt_arena *arena, mt_dtype dtype, double value);
const mt_tensor *mt_tensor_ints(mt_arena *arena, size_t count, const int64_t *values); /* i64, rank 1 */

/* `source` as `dtype`, at no cost until it is read. `recipe` is copied (its scales are not) and may be NULL.
 * A sparse source gives a sparse result. */
const mt_tensor *mt_tensor_derive(mt_arena *arena, const mt_tensor *source, mt_dtype dtype,
                                  const mt_recipe *recipe);

/* The bits of a dense `source` as elements of `dtype`, of any width. Each row (the last axis) begins
 * `row_step` elements after the one before, and the source holds them all. */
const mt_tensor *mt_tensor_unpack(mt_arena *arena, const mt_tensor *source, mt_dtype dtype, uint32_t rank,
                                  const int64_t *dims, uint64_t row_step);

/* A dense `source` of rank 2 or more with its last two axes swapped. Slow to read in short ranges. */
const mt_tensor *mt_tensor_transpose(mt_arena *arena, const mt_tensor *source);

/* The elements of a readable tensor, packed in `arena`: it no longer depends on what it was made from. */
const mt_tensor *mt_tensor_copy(mt_arena *arena, const mt_tensor *tensor);

bool mt_tensor_same_shape(const mt_tensor *a, const mt_tensor *b);

/* Whether it holds real numbers (floats, integers, bool) that can be read. */
bool mt_tensor_readable(const mt_tensor *tensor);

/* `problem`, or one that only reading shows: too few or too many varints. */
const char *mt_tensor_verify(const mt_tensor *tensor);

/* Elements first..first+count of a readable tensor, converted to `as` and packed into `out`. */
void mt_tensor_read(const mt_tensor *tensor, uint64_t first, size_t count, mt_dtype as, void *out);

/* The same in the tensor's own type, without a copy where it is stored so: returns either a pointer into the
 * map or `buffer`, which has room for them. */
const void *mt_tensor_view(const mt_tensor *tensor, uint64_t first, size_t count, void *buffer);

/* One element of a readable tensor. */
double mt_tensor_at(const mt_tensor *tensor, uint64_t index);
int64_t mt_tensor_int_at(const mt_tensor *tensor, uint64_t index);

/* The size of its elements when packed (for a sparse tensor, of those stored); 0 if that is unknown. */
uint64_t mt_tensor_bytes(const mt_tensor *tensor);

#endif
