#include "core/infer/type_pool.h"

#include "core/base/text.h"

#include <string.h>

enum { FEW_DIMS = 16 };

struct mt_pool_slot {
    uint64_t hash;
    const mt_type *type; /* NULL in a free slot */
};

bool mt_dim_same(mt_dim a, mt_dim b)
{
    if (mt_dim_is_number(a) || mt_dim_is_number(b))
        return a.size == b.size;
    return a.name && b.name && (a.name == b.name || strcmp(a.name, b.name) == 0);
}

mt_dim mt_dim_better(mt_dim a, mt_dim b)
{
    return mt_dim_is_number(a) || (a.name && !mt_dim_is_number(b)) ? a : b;
}

bool mt_dtype_is_followed(mt_dtype dtype)
{
    return dtype == MT_I64 || dtype == MT_I32 || dtype == MT_BOOL;
}

static size_t dim_count(const mt_type *type)
{
    return mt_type_is_tensor(type) && type->rank > 0 ? (size_t)type->rank : 0;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 29;
}

static uint64_t mix_dims(uint64_t hash, const mt_dim *dims, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = mix(hash, dims[i].name ? mt_hash_text(dims[i].name) : (uint64_t)dims[i].size);
    return hash;
}

uint64_t mt_type_hash(const mt_type *type)
{
    uint64_t hash = 0;
    for (; type; type = type->inner) {
        hash = mix(hash, (uint64_t)dim_count(type) << 16 | (uint64_t)type->kind << 8 | type->dtype);
        hash = mix_dims(mix_dims(hash, type->dims, dim_count(type)), type->elements, type->element_count);
    }
    return hash;
}

static void grow(mt_pool *pool)
{
    size_t capacity = pool->capacity ? pool->capacity * 4 : 64;
    struct mt_pool_slot *slots = MT_NEW_ARRAY(pool->scratch, struct mt_pool_slot, capacity);
    for (size_t i = 0; i < pool->capacity; i++) {
        if (!pool->slots[i].type)
            continue;
        size_t at = pool->slots[i].hash & (capacity - 1);
        while (slots[at].type)
            at = (at + 1) & (capacity - 1);
        slots[at] = pool->slots[i];
    }
    pool->slots = slots;
    pool->capacity = capacity;
}

static const mt_dim *copy_dims(mt_arena *arena, const mt_dim *dims, size_t count)
{
    return count ? mt_arena_copy(arena, dims, count, sizeof *dims) : NULL;
}

const mt_type *mt_pool_add(mt_pool *pool, const mt_type *draft)
{
    if (draft->kind == MT_TENSOR && draft->dtype == MT_UNKNOWN && draft->rank == MT_RANK_UNKNOWN)
        return NULL;
    if (pool->count * 2 >= pool->capacity)
        grow(pool);

    uint64_t hash = mt_type_hash(draft);
    size_t mask = pool->capacity - 1, at = hash & mask;
    for (; pool->slots[at].type; at = (at + 1) & mask)
        if (pool->slots[at].hash == hash && mt_type_equal(pool->slots[at].type, draft))
            return pool->slots[at].type;

    mt_type *type = mt_arena_copy(pool->arena, draft, 1, sizeof *draft);
    type->dims = copy_dims(pool->arena, draft->dims, dim_count(draft));
    type->elements = copy_dims(pool->arena, draft->elements, draft->element_count);
    pool->slots[at] = (struct mt_pool_slot){hash, type};
    pool->count++;
    return type;
}

const mt_type *mt_pool_tensor(mt_pool *pool, mt_dtype dtype)
{
    if (!pool->shapeless[dtype])
        pool->shapeless[dtype] = mt_pool_add(pool, &(mt_type){.dtype = dtype, .rank = MT_RANK_UNKNOWN});
    return pool->shapeless[dtype];
}

const mt_type *mt_pool_wrap(mt_pool *pool, mt_type_kind kind, const mt_type *inner)
{
    return mt_pool_add(pool, &(mt_type){.kind = kind, .rank = MT_RANK_UNKNOWN, .inner = inner});
}

static const mt_type *with_inner(mt_pool *pool, const mt_type *wrapper, const mt_type *inner)
{
    mt_type draft = *wrapper;
    draft.inner = inner;
    return inner == wrapper->inner ? wrapper : mt_pool_add(pool, &draft);
}

/* Room for `count` dimensions: `few`, unless they do not fit there. */
static mt_dim *room(mt_pool *pool, mt_dim few[FEW_DIMS], size_t count)
{
    return count <= FEW_DIMS ? few : MT_NEW_ARRAY(pool->scratch, mt_dim, count);
}

const mt_type *mt_pool_of_weight(mt_pool *pool, const mt_tensor *tensor)
{
    if (tensor->rank > INT32_MAX)
        return mt_pool_tensor(pool, tensor->dtype);

    mt_dim few[FEW_DIMS], *dims = room(pool, few, tensor->rank), elements[MT_ELEMENTS_MAX];
    for (size_t i = 0; i < tensor->rank; i++)
        dims[i] = tensor->dims[i] < 0 ? MT_ANY_DIM : mt_dim_of(tensor->dims[i]);
    mt_type draft = {.dtype = tensor->dtype, .rank = (int32_t)tensor->rank, .dims = dims};

    if (mt_dtype_is_followed(tensor->dtype) && tensor->count && tensor->count <= MT_ELEMENTS_MAX &&
        mt_tensor_readable(tensor) && !mt_tensor_verify(tensor)) {
        int64_t numbers[MT_ELEMENTS_MAX];
        mt_tensor_read(tensor, 0, tensor->count, MT_I64, numbers);
        for (size_t i = 0; i < tensor->count; i++)
            elements[i] = mt_dim_of(numbers[i]);
        draft.elements = elements;
        draft.element_count = (uint32_t)tensor->count;
    }
    return mt_pool_add(pool, &draft);
}

const mt_type *mt_pool_without_elements(mt_pool *pool, const mt_type *type)
{
    if (!type || !type->elements)
        return type;
    return mt_pool_add(pool, &(mt_type){.dtype = type->dtype, .rank = type->rank, .dims = type->dims});
}

const mt_type *mt_pool_without_shape(mt_pool *pool, const mt_type *type)
{
    if (!type)
        return NULL;
    if (!mt_type_is_tensor(type))
        return with_inner(pool, type, mt_pool_without_shape(pool, type->inner));
    return mt_pool_add(pool, &(mt_type){.kind = type->kind, .dtype = type->dtype, .rank = MT_RANK_UNKNOWN});
}

const mt_type *mt_pool_with_leaf(mt_pool *pool, const mt_type *type, mt_dtype leaf)
{
    if (!type)
        return mt_pool_tensor(pool, leaf);
    if (type->kind == MT_OPAQUE)
        return type;
    if (!mt_type_is_tensor(type))
        return with_inner(pool, type, mt_pool_with_leaf(pool, type->inner, leaf));
    if (type->dtype == leaf && !type->elements)
        return type;
    return mt_pool_add(pool,
                       &(mt_type){.kind = type->kind, .dtype = leaf, .rank = type->rank, .dims = type->dims});
}

const mt_type *mt_pool_either(mt_pool *pool, const mt_type *a, const mt_type *b)
{
    if (mt_type_equal(a, b))
        return a;
    if (!a || !b || a->kind != b->kind)
        return NULL;

    mt_dim few[FEW_DIMS], *dims = room(pool, few, dim_count(a));
    mt_type draft = {.kind = a->kind, .rank = MT_RANK_UNKNOWN, .dims = dims};
    draft.dtype = a->dtype == b->dtype ? a->dtype : MT_UNKNOWN;
    draft.inner = mt_pool_either(pool, a->inner, b->inner);
    if (mt_type_is_tensor(a) && a->rank == b->rank) {
        draft.rank = a->rank;
        for (size_t i = 0; i < dim_count(a); i++)
            dims[i] = mt_dim_same(a->dims[i], b->dims[i]) ? a->dims[i] : MT_ANY_DIM;
    }
    return mt_pool_add(pool, &draft);
}

static mt_dim declared_dim(mt_dim dim)
{
    if (dim.size > 0)
        return mt_dim_of(dim.size);
    bool named = dim.name && *dim.name && strcmp(dim.name, "?") != 0 && strcmp(dim.name, "None") != 0 &&
                 strcmp(dim.name, "-1") != 0;
    return named ? (mt_dim){MT_DIM_UNKNOWN, dim.name} : MT_ANY_DIM;
}

const mt_type *mt_pool_complete(mt_pool *pool, const mt_type *type, const mt_type *declared)
{
    if (!declared ||
        (type && type->kind != declared->kind && !(mt_type_is_tensor(type) && mt_type_is_tensor(declared))))
        return type;

    mt_type draft = type ? *type : (mt_type){.rank = MT_RANK_UNKNOWN};
    draft.kind = declared->kind;
    if (draft.dtype == MT_UNKNOWN)
        draft.dtype = declared->dtype;
    draft.inner = mt_pool_complete(pool, draft.inner, declared->inner);

    mt_dim few[FEW_DIMS];
    if (mt_type_is_tensor(declared) && declared->rank != MT_RANK_UNKNOWN && mt_shape_fits(type, declared)) {
        mt_dim *dims = room(pool, few, dim_count(declared));
        for (size_t i = 0; i < dim_count(declared); i++)
            dims[i] =
                mt_dim_better(draft.rank > 0 ? draft.dims[i] : MT_ANY_DIM, declared_dim(declared->dims[i]));
        draft.rank = declared->rank;
        draft.dims = dims;
    }
    return mt_pool_add(pool, &draft);
}

bool mt_types_agree(const mt_type *a, const mt_type *b)
{
    for (; a && b; a = a->inner, b = b->inner) {
        if (a->kind != b->kind && !(mt_type_is_tensor(a) && mt_type_is_tensor(b)))
            return false;
        if (a->dtype != b->dtype && a->dtype != MT_UNKNOWN && b->dtype != MT_UNKNOWN)
            return false;
    }
    return true;
}

bool mt_shape_fits(const mt_type *type, const mt_type *declared)
{
    if (!type || !declared)
        return true;
    if (!mt_type_is_tensor(type) || !mt_type_is_tensor(declared))
        return mt_shape_fits(type->inner, declared->inner);
    if (type->rank == MT_RANK_UNKNOWN || declared->rank == MT_RANK_UNKNOWN)
        return true;
    if (type->rank != declared->rank)
        return false;
    for (size_t i = 0; i < dim_count(type); i++)
        if (mt_dim_is_number(type->dims[i]) && declared->dims[i].size > 0 &&
            type->dims[i].size != declared->dims[i].size)
            return false;
    return true;
}
