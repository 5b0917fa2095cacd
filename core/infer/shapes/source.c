/* Operators that make a tensor from attributes, sizes or another tensor's shape. */
#include "core/infer/shapes/table.h"

#include <math.h>
#include <string.h>

/* In a function the value may come from the call, and then the graph holds no tensor for it. */
static void constant_from_attr(mt_inference *it, const mt_attr *attr)
{
    mt_dim_list elements = mt_attr_list(it, attr->name);
    mt_shape shape = MT_SHAPE(mt_dim_of(attr->count));
    switch (attr->kind) {
    case MT_ATTR_TENSOR:
    case MT_ATTR_SPARSE:
        mt_give_type(it, 0, attr->ref || !attr->tensor ? NULL : mt_pool_of_weight(it->pool, attr->tensor));
        return;
    case MT_ATTR_INT:
        elements = (mt_dim_list){1, {mt_attr_dim(it, attr->name)}};
        mt_give_dtype(it, 0, MT_I64);
        break;
    case MT_ATTR_INTS:
        mt_give_dtype(it, 0, MT_I64);
        break;
    case MT_ATTR_FLOAT:
    case MT_ATTR_FLOATS:
        mt_give_dtype(it, 0, MT_F32);
        break;
    case MT_ATTR_STRING:
    case MT_ATTR_STRINGS:
        mt_give_dtype(it, 0, MT_STRING);
        break;
    default:
        return;
    }
    mt_give_elements(it, attr->kind < MT_ATTR_FLOATS ? MT_SCALAR : shape, &elements);
}

static void constant(mt_inference *it)
{
    const mt_value *result = mt_node_output(it->graph, it->node, 0);
    if (result && result->tensor)
        mt_give_type(it, 0, mt_pool_of_weight(it->pool, result->tensor));
    else if (it->node->attr_count == 1)
        constant_from_attr(it, &it->node->attrs[0]);
}

static void constant_of_shape(mt_inference *it)
{
    mt_dim_list sizes = mt_input_list(it, 0), elements = {.count = MT_LIST_UNKNOWN};
    mt_shape shape = mt_shape_from_list(&sizes);
    int64_t count = mt_shape_product(&shape, 0, shape.rank).size;
    const mt_attr *attr = mt_node_attr(it->node, "value");
    if (attr && !attr->ref && attr->kind == MT_ATTR_TENSOR && attr->tensor && count > 0 &&
        count <= MT_ELEMENTS_MAX) {
        const mt_type *fill = mt_pool_of_weight(it->pool, attr->tensor);
        for (elements.count = 0; fill && fill->element_count == 1 && elements.count < count; elements.count++)
            elements.items[elements.count] = fill->elements[0];
    }
    mt_give_elements(it, shape, &elements);
}

static int32_t clamp_axis(int64_t axis, int32_t rank)
{
    if (axis < 0)
        return axis < -rank ? 0 : (int32_t)axis + rank;
    return axis > rank ? rank : (int32_t)axis;
}

static void shape_of(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    if (shape.rank == MT_RANK_UNKNOWN) {
        mt_give_shape(it, 0, mt_shape_of_rank(1));
        return;
    }
    int32_t end = clamp_axis(mt_node_int(it->node, "end", shape.rank), shape.rank);
    mt_dim_list sizes = {0};
    for (int32_t axis = clamp_axis(mt_node_int(it->node, "start", 0), shape.rank); axis < end; axis++)
        sizes.items[sizes.count++] = shape.dims[axis];
    mt_give_elements(it, MT_SHAPE(mt_dim_of(sizes.count)), &sizes);
}

static void size_of(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_give_elements(it, MT_SCALAR, &(mt_dim_list){1, {mt_shape_product(&shape, 0, shape.rank)}});
}

/* Only where the quotient is exact or far from whole: otherwise the runtime's rounding decides. */
static mt_dim float_range_length(const mt_inference *it)
{
    double numbers[3];
    for (size_t slot = 0; slot < MT_COUNT(numbers); slot++) {
        const mt_tensor *tensor = mt_input_constant(it, slot);
        if (!tensor || tensor->count != 1)
            return MT_ANY_DIM;
        numbers[slot] = mt_tensor_at(tensor, 0);
    }
    double steps = (numbers[1] - numbers[0]) / numbers[2], off = fabs(steps - round(steps));
    bool certain = fabs(steps) < 1e4 ? off == 0 || off > 0.01 : fabs(steps) < 1e7 && off == 0;
    return certain ? mt_dim_of((int64_t)fmax(ceil(steps), 0)) : MT_ANY_DIM;
}

static void range(mt_inference *it)
{
    mt_dim start = mt_input_scalar(it, 0), limit = mt_input_scalar(it, 1);
    mt_dim step = mt_has_input(it, 2) ? mt_input_scalar(it, 2) : mt_dim_of(1);
    if (!mt_dim_is_number(step) || !mt_dtype_is_followed(mt_type_dtype(mt_input_type(it, 0)))) {
        mt_give_shape(it, 0, MT_SHAPE(float_range_length(it)));
        return;
    }
    mt_dim span = step.size < 0 ? mt_dim_subtract(start, limit) : mt_dim_subtract(limit, start);
    if (mt_dim_is_number(span) && span.size < 0)
        span = mt_dim_of(0);
    mt_dim length = mt_dim_divide_up(span, mt_dim_of(step.size < 0 ? -step.size : step.size));

    mt_dim_list elements = {0};
    for (mt_dim next = start; length.size <= MT_ELEMENTS_MAX && elements.count < length.size;
         next = mt_dim_add(next, step))
        elements.items[elements.count++] = next;
    mt_give_elements(it, MT_SHAPE(length), &elements);
}

static void shape_from_attr(mt_inference *it)
{
    mt_dim_list sizes = mt_attr_list(it, "shape");
    mt_give_shape(it, 0, mt_shape_from_list(&sizes));
}

static void multinomial(mt_inference *it)
{
    mt_give_shape(it, 0,
                  MT_SHAPE(mt_input_dim(it, 0, 0), mt_dim_of(mt_node_int(it->node, "sample_size", 1))));
}

static void window(mt_inference *it)
{
    mt_give_shape(it, 0, MT_SHAPE(mt_input_scalar(it, 0)));
}

static void mel_weight_matrix(mt_inference *it)
{
    mt_dim bins = mt_dim_add(mt_dim_divide(mt_input_scalar(it, 1), mt_dim_of(2)), mt_dim_of(1));
    mt_give_shape(it, 0, MT_SHAPE(bins, mt_input_scalar(it, 0)));
}

static void image_decoder(mt_inference *it)
{
    mt_dim channels = mt_dim_of(mt_attr_is(it, "pixel_format", "Grayscale") ? 1 : 3);
    mt_give_shape(it, 0, MT_SHAPE(MT_ANY_DIM, MT_ANY_DIM, channels));
}

static void affine_grid(mt_inference *it)
{
    mt_dim_list sizes = mt_input_list(it, 1);
    mt_shape shape = mt_shape_from_list(&sizes);
    mt_shape_remove(&shape, 1);
    mt_shape_push(&shape, mt_dim_of(sizes.count - 2));
    mt_give_shape(it, 0, shape);
}

const mt_shape_row mt_shapes_source[] = {
    {"", "Constant", constant},
    {"", "ConstantOfShape", constant_of_shape},
    {"", "Shape", shape_of},
    {"", "Size", size_of},
    {"", "Range", range},
    {MT_MICROSOFT, "Range", range},
    {"", "RandomNormal RandomUniform", shape_from_attr},
    {"", "Multinomial", multinomial},
    {"", "BlackmanWindow HammingWindow HannWindow", window},
    {"", "MelWeightMatrix", mel_weight_matrix},
    {"", "ImageDecoder", image_decoder},
    {"", "AffineGrid", affine_grid},
    {0},
};
