#include "core/infer/shapes/shape.h"

#include <inttypes.h>
#include <string.h>

static bool both_numbers(mt_dim a, mt_dim b)
{
    return mt_dim_is_number(a) && mt_dim_is_number(b);
}

mt_dim mt_dim_add(mt_dim a, mt_dim b)
{
    int64_t sum;
    if (a.size == 0 || b.size == 0)
        return a.size == 0 ? b : a;
    return both_numbers(a, b) && !__builtin_add_overflow(a.size, b.size, &sum) ? mt_dim_of(sum) : MT_ANY_DIM;
}

mt_dim mt_dim_subtract(mt_dim a, mt_dim b)
{
    if (mt_dim_same(a, b))
        return mt_dim_of(0);
    return mt_dim_is_number(b) ? mt_dim_add(a, mt_dim_of(-b.size)) : MT_ANY_DIM;
}

mt_dim mt_dim_multiply(mt_dim a, mt_dim b)
{
    int64_t product;
    if (a.size == 1 || b.size == 0)
        return b;
    if (b.size == 1 || a.size == 0)
        return a;
    return both_numbers(a, b) && !__builtin_mul_overflow(a.size, b.size, &product) ? mt_dim_of(product)
                                                                                   : MT_ANY_DIM;
}

mt_dim mt_dim_divide(mt_dim a, mt_dim b)
{
    if (b.size == 1)
        return a;
    return both_numbers(a, b) && b.size != 0 ? mt_dim_of(a.size / b.size) : MT_ANY_DIM;
}

mt_dim mt_dim_divide_up(mt_dim a, mt_dim b)
{
    if (b.size == 1)
        return a;
    return a.size >= 0 && b.size > 0 ? mt_dim_of(a.size / b.size + (a.size % b.size != 0)) : MT_ANY_DIM;
}

/* Symbols grow with each cap, so long ones are given up. */
enum { LONGEST_CAPPED_SYMBOL = 100 };

mt_dim mt_dim_capped(mt_inference *it, int64_t limit, mt_dim symbol)
{
    if (!symbol.name || strnlen(symbol.name, LONGEST_CAPPED_SYMBOL) == LONGEST_CAPPED_SYMBOL)
        return MT_ANY_DIM;
    return (mt_dim){MT_DIM_UNKNOWN,
                    mt_arena_printf(it->pool->arena, "min(%" PRId64 ",%s)", limit, symbol.name)};
}

static bool is_cap_of(mt_dim capped, mt_dim symbol)
{
    if (!capped.name || !symbol.name || strncmp(capped.name, "min(", 4) != 0)
        return false;
    const char *rest = capped.name + 4 + strspn(capped.name + 4, "0123456789");
    size_t length = strlen(symbol.name);
    return *rest == ',' && strncmp(rest + 1, symbol.name, length) == 0 && strcmp(rest + 1 + length, ")") == 0;
}

mt_shape mt_shape_of(const mt_type *type)
{
    mt_shape shape;
    shape.rank = mt_type_rank(type) <= MT_RANK_MAX ? mt_type_rank(type) : MT_RANK_UNKNOWN;
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = type->dims[i];
    return shape;
}

mt_shape mt_shape_of_rank(int64_t rank)
{
    mt_shape shape = {.rank = rank >= 0 && rank <= MT_RANK_MAX ? (int32_t)rank : MT_RANK_UNKNOWN};
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = MT_ANY_DIM;
    return shape;
}

mt_shape mt_shape_from_list(const mt_dim_list *list)
{
    mt_shape shape = mt_shape_of_rank(list->count);
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = list->items[i];
    return shape;
}

int32_t mt_axis(int64_t axis, int32_t rank)
{
    if (rank <= 0 || axis < -rank || axis >= rank)
        return -1;
    return (int32_t)(axis < 0 ? axis + rank : axis);
}

mt_dim mt_shape_dim(const mt_shape *shape, int64_t axis)
{
    int32_t at = mt_axis(axis, shape->rank);
    return at < 0 ? MT_ANY_DIM : shape->dims[at];
}

void mt_shape_set(mt_shape *shape, int64_t axis, mt_dim dim)
{
    int32_t at = mt_axis(axis, shape->rank);
    if (at < 0)
        shape->rank = MT_RANK_UNKNOWN;
    else
        shape->dims[at] = dim;
}

void mt_shape_push(mt_shape *shape, mt_dim dim)
{
    mt_shape_insert(shape, -1, dim);
}

void mt_shape_insert(mt_shape *shape, int64_t axis, mt_dim dim)
{
    int32_t at = shape->rank < MT_RANK_MAX ? mt_axis(axis, shape->rank + 1) : -1;
    if (at < 0) {
        shape->rank = MT_RANK_UNKNOWN;
        return;
    }
    for (int32_t i = shape->rank++; i > at; i--)
        shape->dims[i] = shape->dims[i - 1];
    shape->dims[at] = dim;
}

void mt_shape_remove(mt_shape *shape, int64_t axis)
{
    int32_t at = mt_axis(axis, shape->rank);
    shape->rank = at < 0 ? MT_RANK_UNKNOWN : shape->rank - 1;
    for (int32_t i = at; i < shape->rank; i++)
        shape->dims[i] = shape->dims[i + 1];
}

static bool has_axes(const mt_shape *shape, int32_t first, int32_t end)
{
    return first >= 0 && first <= end && end <= shape->rank;
}

void mt_shape_append(mt_shape *shape, const mt_shape *from, int32_t first, int32_t end)
{
    if (!has_axes(from, first, end))
        shape->rank = MT_RANK_UNKNOWN;
    for (int32_t i = first; i < end && shape->rank != MT_RANK_UNKNOWN; i++)
        mt_shape_push(shape, from->dims[i]);
}

mt_dim mt_shape_product(const mt_shape *shape, int32_t first, int32_t end)
{
    if (!has_axes(shape, first, end))
        return MT_ANY_DIM;
    mt_dim product = mt_dim_of(1);
    for (int32_t i = first; i < end; i++)
        product = mt_dim_multiply(product, shape->dims[i]);
    return product;
}

/* A symbol may stand for 1, so it survives only beside 1 or itself. */
static mt_dim broadcast_dim(mt_dim a, mt_dim b)
{
    if (a.size == 1 || mt_dim_same(a, b) || is_cap_of(a, b))
        return b;
    if (b.size == 1 || is_cap_of(b, a))
        return a;
    if (mt_dim_is_number(a) == mt_dim_is_number(b))
        return MT_ANY_DIM;
    return mt_dim_is_number(a) ? a : b;
}

mt_shape mt_shape_broadcast(const mt_shape *a, const mt_shape *b)
{
    if (a->rank == MT_RANK_UNKNOWN || b->rank == MT_RANK_UNKNOWN)
        return MT_NO_SHAPE;
    const mt_shape *shorter = a->rank < b->rank ? a : b;
    mt_shape result = shorter == a ? *b : *a;
    mt_dim *tail = result.dims + (result.rank - shorter->rank);
    for (int32_t i = 0; i < shorter->rank; i++)
        tail[i] = broadcast_dim(tail[i], shorter->dims[i]);
    return result;
}

mt_shape mt_input_dims(const mt_inference *it, size_t slot)
{
    return mt_shape_of(mt_input_type(it, slot));
}

mt_dim mt_input_dim(const mt_inference *it, size_t slot, int64_t axis)
{
    const mt_type *type = mt_input_type(it, slot);
    int32_t at = mt_axis(axis, mt_type_rank(type));
    return at < 0 ? MT_ANY_DIM : type->dims[at];
}

mt_dim_list mt_input_list(const mt_inference *it, size_t slot)
{
    const mt_type *type = mt_input_type(it, slot);
    mt_shape shape = mt_shape_of(type);
    int64_t count = mt_shape_product(&shape, 0, shape.rank).size;

    mt_dim_list list;
    list.count = mt_has_input(it, slot) ? MT_LIST_UNKNOWN : MT_LIST_ABSENT;
    if (count >= 0 && count <= MT_ELEMENTS_MAX)
        list.count = (int32_t)count;
    for (int32_t i = 0; i < list.count; i++)
        list.items[i] = type->element_count == count ? type->elements[i] : MT_ANY_DIM;
    return list;
}

mt_dim mt_input_scalar(const mt_inference *it, size_t slot)
{
    const mt_type *type = mt_input_type(it, slot);
    return type && type->element_count == 1 ? type->elements[0] : MT_ANY_DIM;
}

const mt_tensor *mt_input_constant(const mt_inference *it, size_t slot)
{
    const mt_tensor *tensor = mt_value_constant(it->graph, mt_node_input(it->graph, it->node, slot));
    return tensor && tensor->count <= MT_ELEMENTS_MAX && !mt_tensor_verify(tensor) ? tensor : NULL;
}

mt_dim_list mt_attr_list(const mt_inference *it, const char *name)
{
    const mt_attr *attr = mt_node_attr(it->node, name);
    mt_dim_list list;
    list.count = attr ? MT_LIST_UNKNOWN : MT_LIST_ABSENT;
    if (attr && !attr->ref && attr->kind == MT_ATTR_INTS && attr->count <= MT_ELEMENTS_MAX)
        list.count = (int32_t)attr->count;
    for (int32_t i = 0; i < list.count; i++)
        list.items[i] = mt_dim_of(attr->ints[i]);
    return list;
}

mt_dim mt_attr_dim(const mt_inference *it, const char *name)
{
    return mt_dim_of(mt_node_int(it->node, name, MT_DIM_UNKNOWN));
}

bool mt_attr_is(const mt_inference *it, const char *name, const char *text)
{
    return strcmp(mt_node_string(it->node, name, ""), text) == 0;
}

mt_dim_list mt_attr_or_input_list(const mt_inference *it, const char *name, size_t slot)
{
    return mt_has_input(it, slot) ? mt_input_list(it, slot) : mt_attr_list(it, name);
}

bool mt_list_is_numeric(const mt_dim_list *list)
{
    for (int32_t i = 0; i < list->count; i++)
        if (!mt_dim_is_number(list->items[i]))
            return false;
    return list->count >= 0;
}

bool mt_axis_set(const mt_dim_list *axes, int32_t rank, uint32_t *set)
{
    *set = 0;
    for (int32_t i = 0; i < axes->count; i++) {
        int32_t axis = rank <= MT_RANK_MAX ? mt_axis(axes->items[i].size, rank) : -1;
        if (axis < 0 || *set >> axis & 1)
            return false;
        *set |= 1U << axis;
    }
    return axes->count >= 0;
}

static const mt_type *make_type(mt_inference *it, mt_dtype dtype, const mt_shape *shape,
                                const mt_dim_list *elements)
{
    mt_dim dims[MT_RANK_MAX];
    for (int32_t i = 0; i < shape->rank; i++)
        dims[i] = mt_dim_is_number(shape->dims[i]) && shape->dims[i].size < 0 ? MT_ANY_DIM : shape->dims[i];
    mt_type draft = {.dtype = dtype, .rank = shape->rank, .dims = dims};
    if (elements) {
        draft.elements = elements->items;
        draft.element_count = (uint32_t)elements->count;
    }
    const mt_type *first = mt_input_type(it, 0); /* most results are like it, and that saves a look-up */
    return mt_type_equal(first, &draft) ? first : mt_pool_add(it->pool, &draft);
}

const mt_type *mt_shape_type(mt_inference *it, mt_dtype dtype, const mt_shape *shape)
{
    return make_type(it, dtype, shape, NULL);
}

static mt_dtype result_dtype(const mt_inference *it, size_t slot)
{
    return slot < it->node->output_count ? mt_type_dtype(it->outputs[slot]) : MT_UNKNOWN;
}

void mt_give_shape(mt_inference *it, size_t slot, mt_shape shape)
{
    if (slot < it->node->output_count)
        it->outputs[slot] = make_type(it, result_dtype(it, slot), &shape, NULL);
}

void mt_give_shape_of_input(mt_inference *it, size_t slot, size_t input)
{
    const mt_type *type = mt_input_type(it, input);
    if (type && type->kind == MT_TENSOR && slot < it->node->output_count)
        it->outputs[slot] = mt_pool_with_leaf(it->pool, type, result_dtype(it, slot));
}

void mt_give_dtype(mt_inference *it, size_t slot, mt_dtype dtype)
{
    if (slot < it->node->output_count)
        it->outputs[slot] = mt_pool_with_leaf(it->pool, it->outputs[slot], dtype);
}

/* Whether they tell anything, and the type can hold them. */
static bool worth_keeping(const mt_dim_list *elements, mt_dtype dtype)
{
    bool any = false;
    for (int32_t i = 0; i < elements->count; i++) {
        mt_dim item = elements->items[i];
        if (dtype == MT_I32 && mt_dim_is_number(item) && (item.size < INT32_MIN || item.size > INT32_MAX))
            return false;
        any |= mt_dim_is_number(item) || item.name;
    }
    return any && mt_dtype_is_followed(dtype);
}

void mt_give_elements(mt_inference *it, mt_shape shape, const mt_dim_list *elements)
{
    mt_dtype dtype = result_dtype(it, 0);
    bool keep =
        worth_keeping(elements, dtype) && mt_shape_product(&shape, 0, shape.rank).size == elements->count;
    mt_give_type(it, 0, make_type(it, dtype, &shape, keep ? elements : NULL));
}

static bool is_small(const mt_shape *shape)
{
    int64_t count = mt_shape_product(shape, 0, shape->rank).size;
    return count > 0 && count <= MT_ELEMENTS_MAX;
}

mt_shape_view mt_shape_view_of(const mt_shape *shape)
{
    mt_shape_view view = {.shape = *shape};
    for (int32_t i = is_small(shape) ? 0 : shape->rank; i < shape->rank; i++)
        view.strides[i] = mt_shape_product(shape, i + 1, shape->rank).size;
    return view;
}

void mt_give_view(mt_inference *it, const mt_shape_view *view)
{
    const mt_type *input = mt_input_type(it, 0);
    const mt_shape *shape = &view->shape;
    int64_t count =
        input && input->elements && is_small(shape) ? mt_shape_product(shape, 0, shape->rank).size : 0;

    mt_dim_list elements;
    for (elements.count = 0; elements.count < count; elements.count++) {
        int64_t at = view->offset, rest = elements.count;
        for (int32_t axis = shape->rank - 1; axis >= 0; rest /= shape->dims[axis--].size)
            at += rest % shape->dims[axis].size * view->strides[axis];
        elements.items[elements.count] =
            at >= 0 && at < input->element_count ? input->elements[at] : MT_ANY_DIM;
    }
    mt_give_elements(it, *shape, &elements);
}
