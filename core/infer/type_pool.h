/* The types that inference makes, and what it does with two of them. A graph has many values and few types,
 * so equal ones are stored once. Types given to these functions may be NULL, and must outlive the results. */
#ifndef MT_INFER_TYPE_POOL_H
#define MT_INFER_TYPE_POOL_H

#include "core/graph/graph.h"

/* The most elements of an integer tensor that are followed through the graph. */
enum { MT_ELEMENTS_MAX = 64 };

/* `mt_pool pool = {.arena = where_types_live, .scratch = where_the_index_lives};` */
typedef struct {
    mt_arena *arena, *scratch;
    struct mt_pool_slot *slots;
    size_t count, capacity;
    const mt_type *shapeless[MT_DTYPE_COUNT]; /* asked for at every node */
} mt_pool;

static inline mt_dim mt_dim_of(int64_t size)
{
    return (mt_dim){size, NULL};
}

#define MT_ANY_DIM mt_dim_of(MT_DIM_UNKNOWN)

static inline bool mt_dim_is_number(mt_dim dim)
{
    return dim.size != MT_DIM_UNKNOWN;
}

/* Whether they are the same number or the same symbol. Two unknown ones may differ. */
bool mt_dim_same(mt_dim a, mt_dim b);

/* Of two descriptions of one dimension, the one that says more; `a` if they say as much. */
mt_dim mt_dim_better(mt_dim a, mt_dim b);

/* Whether the elements of a small tensor of this type are followed. */
bool mt_dtype_is_followed(mt_dtype dtype);

uint64_t mt_type_hash(const mt_type *type);

/* A lasting type equal to `draft`, whose arrays are copied. A tensor of which nothing is known gives NULL. */
const mt_type *mt_pool_add(mt_pool *pool, const mt_type *draft);
const mt_type *mt_pool_tensor(mt_pool *pool, mt_dtype dtype); /* of any shape */
const mt_type *mt_pool_wrap(mt_pool *pool, mt_type_kind kind, const mt_type *inner);
const mt_type *mt_pool_of_weight(mt_pool *pool, const mt_tensor *tensor);

const mt_type *mt_pool_without_elements(mt_pool *pool, const mt_type *type);
const mt_type *mt_pool_without_shape(mt_pool *pool, const mt_type *type);
const mt_type *mt_pool_with_leaf(mt_pool *pool, const mt_type *type, mt_dtype leaf);

/* What is true of a value that has either type. */
const mt_type *mt_pool_either(mt_pool *pool, const mt_type *a, const mt_type *b);

/* `type`, with its gaps filled from a declaration. Sizes below 1, which exporters write for "any", and
 * symbols that name nothing ("?") fill no gap. */
const mt_type *mt_pool_complete(mt_pool *pool, const mt_type *type, const mt_type *declared);

/* Whether nothing known of their wrappers and element types differs. */
bool mt_types_agree(const mt_type *a, const mt_type *b);

/* Whether the declaration contradicts no known rank or size. */
bool mt_shape_fits(const mt_type *type, const mt_type *declared);

#endif
