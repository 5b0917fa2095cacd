/* The type of a value. Types are immutable and live in some snapshot's arena. NULL is the unknown type, and
 * every function here accepts it. */
#ifndef MT_GRAPH_TYPE_H
#define MT_GRAPH_TYPE_H

#include "core/base/arena.h"
#include "core/numeric/dtype.h"

#define MT_DIM_UNKNOWN INT64_MIN
enum { MT_RANK_UNKNOWN = -1 };

/* A number, a symbol (`size` unknown and `name` set), or neither. */
typedef struct {
    int64_t size;
    const char *name;
} mt_dim;

typedef enum { MT_TENSOR, MT_SPARSE, MT_SEQUENCE, MT_OPTIONAL, MT_MAP, MT_OPAQUE } mt_type_kind;

typedef struct mt_type {
    mt_type_kind kind;
    mt_dtype dtype; /* a tensor's elements, or a map's keys */
    int32_t rank;   /* of a tensor, or MT_RANK_UNKNOWN */
    uint32_t element_count;
    const mt_dim *dims;
    const mt_dim *elements;      /* what inference knows a small integer tensor to hold, or NULL */
    const struct mt_type *inner; /* a sequence's, an optional's or a map's values */
} mt_type;

/* Copies `dims`; with NULL, all `rank` dimensions are unknown. */
const mt_type *mt_type_tensor(mt_arena *arena, mt_dtype dtype, int32_t rank, const mt_dim *dims);
const mt_type *mt_type_wrap(mt_arena *arena, mt_type_kind kind, const mt_type *inner);

/* The element type of a dense tensor; MT_UNKNOWN for any other kind. */
mt_dtype mt_type_dtype(const mt_type *type);

/* The element type of the tensors inside any wrappers. */
mt_dtype mt_type_leaf(const mt_type *type);

/* The same wrappers and shape around another element type. */
const mt_type *mt_type_with_leaf(mt_arena *arena, const mt_type *type, mt_dtype dtype);

/* Dense or sparse. */
static inline bool mt_type_is_tensor(const mt_type *type)
{
    return type && (type->kind == MT_TENSOR || type->kind == MT_SPARSE);
}

/* The rank of a tensor, or MT_RANK_UNKNOWN. */
static inline int32_t mt_type_rank(const mt_type *type)
{
    return mt_type_is_tensor(type) ? type->rank : MT_RANK_UNKNOWN;
}

bool mt_dim_equal(mt_dim a, mt_dim b);
bool mt_type_equal(const mt_type *a, const mt_type *b);

/* "f32" or "seq(f16)"; NULL when the element type is unknown. */
const char *mt_type_name(mt_arena *arena, const mt_type *type);
const char *mt_type_text(mt_arena *arena, const mt_type *type); /* the same, with "?" for NULL */

/* "[N,3,?,?]" or "[]"; "" when the rank is unknown. Symbols are the model's text. */
const char *mt_shape_text(mt_arena *arena, const mt_type *type);

#endif
