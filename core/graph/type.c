#include "core/graph/type.h"

#include "core/base/text.h"

#include <inttypes.h>
#include <string.h>

const mt_type *mt_type_tensor(mt_arena *arena, mt_dtype dtype, int32_t rank, const mt_dim *dims)
{
    mt_type *type = MT_NEW(arena, mt_type);
    *type = (mt_type){.kind = MT_TENSOR, .dtype = dtype, .rank = rank};
    if (rank > 0) {
        mt_dim *copy = MT_NEW_ARRAY(arena, mt_dim, (size_t)rank);
        for (int32_t i = 0; i < rank; i++)
            copy[i] = dims ? dims[i] : (mt_dim){.size = MT_DIM_UNKNOWN};
        type->dims = copy;
    }
    return type;
}

const mt_type *mt_type_wrap(mt_arena *arena, mt_type_kind kind, const mt_type *inner)
{
    mt_type *type = MT_NEW(arena, mt_type);
    *type = (mt_type){.kind = kind, .rank = MT_RANK_UNKNOWN, .inner = inner};
    return type;
}

mt_dtype mt_type_dtype(const mt_type *type)
{
    return type && type->kind == MT_TENSOR ? type->dtype : MT_UNKNOWN;
}

mt_dtype mt_type_leaf(const mt_type *type)
{
    while (type && !mt_type_is_tensor(type))
        type = type->inner;
    return type ? type->dtype : MT_UNKNOWN;
}

const mt_type *mt_type_with_leaf(mt_arena *arena, const mt_type *type, mt_dtype dtype)
{
    if (!type)
        return mt_type_tensor(arena, dtype, MT_RANK_UNKNOWN, NULL);
    if (type->kind == MT_OPAQUE || mt_type_leaf(type) == dtype)
        return type;
    mt_type *copy = mt_arena_copy(arena, type, 1, sizeof *type);
    if (mt_type_is_tensor(type)) {
        copy->dtype = dtype;
        copy->elements = NULL;
        copy->element_count = 0;
    } else {
        copy->inner = mt_type_with_leaf(arena, type->inner, dtype);
    }
    return copy;
}

bool mt_dim_equal(mt_dim a, mt_dim b)
{
    return a.size == b.size && (a.name == b.name || (a.name && b.name && strcmp(a.name, b.name) == 0));
}

static bool dims_equal(const mt_dim *a, const mt_dim *b, int64_t count)
{
    for (int64_t i = 0; a != b && i < count; i++)
        if (!a || !b || !mt_dim_equal(a[i], b[i]))
            return false;
    return true;
}

bool mt_type_equal(const mt_type *a, const mt_type *b)
{
    for (; a != b; a = a->inner, b = b->inner) {
        if (!a || !b || a->kind != b->kind || a->dtype != b->dtype || a->rank != b->rank ||
            a->element_count != b->element_count || !a->elements != !b->elements)
            return false;
        if (!dims_equal(a->dims, b->dims, a->rank) || !dims_equal(a->elements, b->elements, a->element_count))
            return false;
    }
    return true;
}

const char *mt_type_name(mt_arena *arena, const mt_type *type)
{
    if (!type)
        return NULL;
    if (type->kind == MT_OPAQUE)
        return "opaque";
    const char *inner = !mt_type_is_tensor(type) ? mt_type_name(arena, type->inner)
                        : type->dtype            ? mt_dtype_name(type->dtype)
                                                 : NULL;
    if (!inner || type->kind == MT_TENSOR)
        return inner;
    if (type->kind == MT_MAP)
        return mt_arena_printf(arena, "map(%s,%s)", mt_dtype_name(type->dtype), inner);
    const char *wrapper = type->kind == MT_SPARSE ? "sparse" : type->kind == MT_SEQUENCE ? "seq" : "optional";
    return mt_arena_printf(arena, "%s(%s)", wrapper, inner);
}

const char *mt_type_text(mt_arena *arena, const mt_type *type)
{
    const char *name = mt_type_name(arena, type);
    return name ? name : "?";
}

const char *mt_shape_text(mt_arena *arena, const mt_type *type)
{
    if (mt_type_rank(type) == MT_RANK_UNKNOWN)
        return "";
    mt_text text = {.arena = arena};
    mt_text_add(&text, "[");
    for (int32_t i = 0; i < type->rank; i++) {
        mt_text_add(&text, i ? "," : "");
        if (type->dims[i].size != MT_DIM_UNKNOWN)
            mt_text_printf(&text, "%" PRId64, type->dims[i].size);
        else
            mt_text_add(&text, type->dims[i].name ? type->dims[i].name : "?");
    }
    mt_text_add(&text, "]");
    return mt_text_string(&text);
}
