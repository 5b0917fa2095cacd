/* Operators that give the same elements another shape or order. */
#include "core/infer/shapes/table.h"

/* The elements stay in their order. */
static void give_reshaped(mt_inference *it, mt_shape shape)
{
    mt_dim_list elements = mt_input_list(it, 0);
    mt_give_elements(it, shape, &elements);
}

/* Takes from `input` a dimension that is known to be the same as `dim`. */
static bool cancel(mt_shape *input, mt_dim dim)
{
    for (int32_t i = 0; i < input->rank; i++) {
        if (mt_dim_same(input->dims[i], dim)) {
            input->dims[i] = mt_dim_of(1);
            return true;
        }
    }
    return false;
}

/* What the other axes leave for the one marked -1. `input` has 1 for the axes that were copied from it. */
static mt_dim remaining_size(mt_shape input, const mt_shape *others)
{
    mt_dim taken = mt_dim_of(1), numbers = mt_dim_of(1), symbols = mt_dim_of(1);
    for (int32_t i = 0; i < others->rank; i++)
        if (mt_dim_is_number(others->dims[i]) || !cancel(&input, others->dims[i]))
            taken = mt_dim_multiply(taken, others->dims[i]);
    for (int32_t i = 0; i < input.rank; i++) {
        mt_dim *product = mt_dim_is_number(input.dims[i]) ? &numbers : &symbols;
        *product = mt_dim_multiply(*product, input.dims[i]);
    }
    if (input.rank == MT_RANK_UNKNOWN || taken.size <= 0 || numbers.size < 0 || numbers.size % taken.size)
        return MT_ANY_DIM;
    return mt_dim_multiply(symbols, mt_dim_divide(numbers, taken));
}

static void reshape(mt_inference *it)
{
    mt_dim_list wanted = mt_attr_or_input_list(it, "shape", 1);
    mt_shape input = mt_input_dims(it, 0), shape = mt_shape_from_list(&wanted), others = MT_SCALAR;
    bool zero_copies = !mt_node_int(it->node, "allowzero", 0);
    int32_t open_axis = -1;
    for (int32_t i = 0; i < shape.rank; i++) {
        if (shape.dims[i].size == 0 && zero_copies) {
            shape.dims[i] = mt_shape_dim(&input, i);
            mt_shape_set(&input, i, mt_dim_of(1));
        } else if (shape.dims[i].size == -1 && open_axis < 0) {
            open_axis = i;
        } else {
            mt_shape_push(&others, shape.dims[i]);
        }
    }
    if (open_axis >= 0)
        shape.dims[open_axis] = remaining_size(input, &others);
    give_reshaped(it, shape);
}

static void flatten(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    int64_t given = mt_node_int(it->node, "axis", 1);
    int32_t axis = given == input.rank && given >= 0 ? input.rank : mt_axis(given, input.rank);
    mt_dim rows = given == 0 ? mt_dim_of(1) : mt_shape_product(&input, 0, axis);
    give_reshaped(it, MT_SHAPE(rows, mt_shape_product(&input, axis, input.rank)));
}

static mt_shape squeezed(const mt_shape *input, const mt_dim_list *axes)
{
    uint32_t set = 0;
    if (axes->count == MT_LIST_UNKNOWN || input->rank == MT_RANK_UNKNOWN)
        return MT_NO_SHAPE;
    if (axes->count > 0 && !mt_axis_set(axes, input->rank, &set))
        return mt_list_is_numeric(axes) ? MT_NO_SHAPE : mt_shape_of_rank(input->rank - axes->count);

    mt_shape shape = MT_SCALAR;
    for (int32_t i = 0; i < input->rank; i++) {
        /* Runtimes differ on whether an empty list means all axes or none. */
        bool may_go = !mt_dim_is_number(input->dims[i]) || (axes->count == 0 && input->dims[i].size == 1);
        if (!set && may_go)
            return MT_NO_SHAPE;
        if (set ? !(set >> i & 1) : input->dims[i].size != 1)
            mt_shape_push(&shape, input->dims[i]);
    }
    return shape;
}

static void squeeze(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    mt_dim_list axes = mt_attr_or_input_list(it, "axes", 1);
    give_reshaped(it, squeezed(&input, &axes));
}

static void unsqueeze(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    mt_dim_list axes = mt_attr_or_input_list(it, "axes", 1);
    if (input.rank == MT_RANK_UNKNOWN || axes.count < 0)
        return;
    mt_shape shape = mt_shape_of_rank(input.rank + axes.count);
    uint32_t set;
    if (mt_axis_set(&axes, shape.rank, &set))
        for (int32_t i = 0, next = 0; i < shape.rank; i++)
            shape.dims[i] = set >> i & 1 ? mt_dim_of(1) : input.dims[next++];
    give_reshaped(it, shape);
}

static void transpose(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    mt_dim_list order = mt_attr_list(it, "perm");
    if (order.count == MT_LIST_ABSENT)
        for (order.count = 0; order.count < input.rank; order.count++)
            order.items[order.count] = mt_dim_of(input.rank - 1 - order.count);
    else if (input.rank == MT_RANK_UNKNOWN)
        input = mt_shape_of_rank(order.count);
    uint32_t set;
    if (order.count != input.rank || !mt_axis_set(&order, input.rank, &set))
        return;

    mt_shape_view view = mt_shape_view_of(&input), turned = view;
    for (int32_t i = 0; i < input.rank; i++) {
        int32_t from = mt_axis(order.items[i].size, input.rank);
        turned.shape.dims[i] = input.dims[from];
        turned.strides[i] = view.strides[from];
    }
    mt_give_view(it, &turned);
}

static void expand(mt_inference *it)
{
    mt_dim_list sizes = mt_input_list(it, 1);
    mt_shape input = mt_input_dims(it, 0), wanted = mt_shape_from_list(&sizes);
    mt_shape_view view = mt_shape_view_of(&input), stretched = {.shape = mt_shape_broadcast(&input, &wanted)};
    for (int32_t i = 0; i < input.rank && stretched.shape.rank >= input.rank; i++)
        if (input.dims[i].size != 1)
            stretched.strides[stretched.shape.rank - input.rank + i] = view.strides[i];
    /* Sizes in conflict give an unknown one, so the view never reaches outside. */
    mt_give_view(it, &stretched);
}

static void tile(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_dim_list repeats = mt_input_list(it, 1);
    bool per_axis = it->op->since >= 6 && repeats.count == shape.rank;
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = per_axis ? mt_dim_multiply(shape.dims[i], repeats.items[i]) : MT_ANY_DIM;
    mt_give_shape(it, 0, shape);
}

static void move_blocks(mt_inference *it, mt_dim (*channels)(mt_dim, mt_dim), mt_dim (*space)(mt_dim, mt_dim))
{
    mt_dim block = mt_attr_dim(it, "blocksize");
    mt_give_shape(it, 0,
                  MT_SHAPE(mt_input_dim(it, 0, 0),
                           channels(mt_input_dim(it, 0, 1), mt_dim_multiply(block, block)),
                           space(mt_input_dim(it, 0, 2), block), space(mt_input_dim(it, 0, 3), block)));
}

static void depth_to_space(mt_inference *it)
{
    move_blocks(it, mt_dim_divide, mt_dim_multiply);
}

static void space_to_depth(mt_inference *it)
{
    move_blocks(it, mt_dim_multiply, mt_dim_divide);
}

const mt_shape_row mt_shapes_reshape[] = {
    {"", "Reshape", reshape},
    {"", "Flatten", flatten},
    {"", "Squeeze", squeeze},
    {"", "Unsqueeze", unsqueeze},
    {MT_MICROSOFT, "ExpandDims", unsqueeze},
    {"", "Transpose", transpose},
    {"", "Expand", expand},
    {"", "Tile", tile},
    {"", "DepthToSpace", depth_to_space},
    {"", "SpaceToDepth", space_to_depth},
    {0},
};
