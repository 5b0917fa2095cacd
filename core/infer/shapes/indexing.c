/* Operators that take parts of tensors, or join them. */
#include "core/infer/shapes/table.h"

/* The elements of all operands, where the axes before the joined one have `rows` entries in all. */
static mt_dim_list joined_elements(const mt_inference *it, int64_t rows)
{
    mt_dim_list joined = {0};
    for (int64_t row = 0; row < rows; row++) {
        for (size_t slot = 0; slot < it->node->input_count; slot++) {
            mt_dim_list part = mt_input_list(it, slot);
            int64_t width = part.count / rows;
            if (part.count < 0 || joined.count + width > MT_ELEMENTS_MAX)
                return (mt_dim_list){.count = MT_LIST_UNKNOWN};
            for (int64_t i = 0; i < width; i++)
                joined.items[joined.count++] = part.items[row * width + i];
        }
    }
    return joined;
}

/* The parts are every `step`th operand from `first` on. */
static mt_shape joined_shape(const mt_inference *it, int64_t axis, size_t first, size_t step)
{
    mt_shape shape = MT_NO_SHAPE;
    mt_dim total = mt_dim_of(0);
    for (size_t slot = first; slot < it->node->input_count; slot += step) {
        mt_shape part = mt_input_dims(it, slot);
        total = mt_dim_add(total, mt_shape_dim(&part, axis));
        if (shape.rank == MT_RANK_UNKNOWN)
            shape = part;
        if (part.rank != shape.rank && part.rank != MT_RANK_UNKNOWN)
            return MT_NO_SHAPE;
        for (int32_t i = 0; i < part.rank; i++) {
            bool conflict = mt_dim_is_number(part.dims[i]) && mt_dim_is_number(shape.dims[i]) &&
                            part.dims[i].size != shape.dims[i].size;
            if (conflict && i != mt_axis(axis, part.rank))
                return mt_shape_of_rank(shape.rank);
            shape.dims[i] = mt_dim_better(shape.dims[i], part.dims[i]);
        }
    }
    mt_shape_set(&shape, axis, total);
    return shape;
}

static void concat(mt_inference *it)
{
    int64_t axis = mt_node_int(it->node, "axis", 1);
    mt_shape shape = joined_shape(it, axis, 0, 1);
    int64_t count = mt_shape_product(&shape, 0, shape.rank).size;
    bool small = count > 0 && count <= MT_ELEMENTS_MAX;
    mt_dim_list elements =
        joined_elements(it, small ? mt_shape_product(&shape, 0, mt_axis(axis, shape.rank)).size : 0);
    mt_give_elements(it, shape, &elements);
}

/* After the result's scale and zero point, each part comes with its own two. */
static void quantized_concat(mt_inference *it)
{
    mt_give_shape(it, 0, joined_shape(it, mt_attr_dim(it, "axis").size, 2, 3));
}

/* Without sizes the parts are equal, but for a shorter last one. */
static mt_dim even_part(mt_dim whole, size_t parts, size_t index)
{
    mt_dim part = mt_dim_divide_up(whole, mt_dim_of((int64_t)parts));
    return index + 1 < parts ? part
                             : mt_dim_subtract(whole, mt_dim_multiply(part, mt_dim_of((int64_t)index)));
}

static void split(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    mt_dim_list sizes = mt_attr_or_input_list(it, "split", 1);
    int64_t axis = mt_node_int(it->node, "axis", 0);
    size_t parts = it->node->output_count;
    for (size_t slot = 0; slot < parts; slot++) {
        mt_dim size = sizes.count == (int64_t)parts ? sizes.items[slot] : MT_ANY_DIM;
        if (sizes.count == MT_LIST_ABSENT)
            size = even_part(mt_shape_dim(&input, axis), parts, slot);
        mt_shape shape = input;
        mt_shape_set(&shape, axis, size);
        mt_give_shape(it, slot, shape);
    }
}

static int64_t clamp(int64_t number, int64_t low, int64_t high)
{
    if (number > high)
        number = high;
    return number < low ? low : number;
}

/* The length of a slice where not all are numbers. Exporters write "to the end" as a huge bound. */
static mt_dim open_slice_length(mt_inference *it, mt_dim size, mt_dim start, mt_dim end, int64_t step)
{
    if (step == 1 && start.size == 0 && size.size > 0)
        return mt_dim_capped(it, size.size, end);
    bool forward = step == 1 && start.size == 0 && (end.size >= INT32_MAX || mt_dim_same(end, size));
    bool backward = step == -1 && start.size == -1 && mt_dim_is_number(end) && end.size <= -INT32_MAX;
    return forward || backward ? size : MT_ANY_DIM;
}

static void slice_axis(mt_inference *it, mt_shape_view *view, int32_t axis, mt_dim start, mt_dim end,
                       mt_dim step)
{
    mt_dim *dim = &view->shape.dims[axis];
    int64_t size = dim->size;
    if (!mt_dim_is_number(*dim) || !mt_dim_is_number(start) || !mt_dim_is_number(end) ||
        !mt_dim_is_number(step) || step.size == 0) {
        *dim = open_slice_length(it, *dim, start, end, step.size);
        return;
    }
    if (size == 0)
        return;
    bool back = step.size < 0;
    if (back &&
        end.size >= INT32_MAX) { /* ONNX Runtime takes this for "to the end" too; the standard does not */
        *dim = MT_ANY_DIM;
        return;
    }
    int64_t first = clamp(start.size < 0 ? start.size + size : start.size, 0, size - back);
    int64_t stop = clamp(end.size < 0 ? end.size + size : end.size, -back, size - back);
    int64_t span = clamp(back ? first - stop : stop - first, 0, size);
    *dim = mt_dim_divide_up(mt_dim_of(span), mt_dim_of(back ? -step.size : step.size));
    view->offset += first * view->strides[axis];
    view->strides[axis] *= clamp(step.size, -MT_ELEMENTS_MAX, MT_ELEMENTS_MAX);
}

/* The axes that a list names, or if it is absent the first `count`. */
static mt_dim_list axes_or_first(mt_dim_list axes, int32_t count)
{
    if (axes.count == MT_LIST_ABSENT && count >= 0)
        for (axes.count = 0; axes.count < count; axes.count++)
            axes.items[axes.count] = mt_dim_of(axes.count);
    return axes;
}

static mt_dim item_of(const mt_dim_list *list, int32_t index)
{
    return index < list->count ? list->items[index] : MT_ANY_DIM;
}

static void slice(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    mt_dim_list starts = mt_attr_or_input_list(it, "starts", 1), ends = mt_attr_or_input_list(it, "ends", 2);
    mt_dim_list axes = axes_or_first(mt_attr_or_input_list(it, "axes", 3), starts.count);
    mt_dim_list steps = mt_input_list(it, 4);
    uint32_t set;
    if (!mt_axis_set(&axes, input.rank, &set)) {
        mt_give_shape(it, 0, mt_shape_of_rank(input.rank));
        return;
    }
    mt_shape_view view = mt_shape_view_of(&input);
    for (int32_t i = 0; i < axes.count; i++)
        slice_axis(it, &view, mt_axis(axes.items[i].size, input.rank), item_of(&starts, i), item_of(&ends, i),
                   steps.count == MT_LIST_ABSENT ? mt_dim_of(1) : item_of(&steps, i));
    mt_give_view(it, &view);
}

static mt_shape gathered_shape(const mt_shape *data, const mt_shape *indices, int64_t given_axis)
{
    int32_t axis = mt_axis(given_axis, data->rank);
    mt_shape shape = MT_SCALAR;
    mt_shape_append(&shape, data, 0, axis);
    mt_shape_append(&shape, indices, 0, indices->rank);
    mt_shape_append(&shape, data, axis + 1, data->rank);
    return shape;
}

static void gather(mt_inference *it)
{
    mt_shape data = mt_input_dims(it, 0), indices = mt_input_dims(it, 1);
    mt_dim_list items = mt_input_list(it, 0), picked = mt_input_list(it, 1);
    for (int32_t i = 0; i < picked.count; i++) {
        int32_t at = data.rank == 1 ? mt_axis(picked.items[i].size, items.count) : -1;
        picked.items[i] = at < 0 ? MT_ANY_DIM : items.items[at];
    }
    mt_give_elements(it, gathered_shape(&data, &indices, mt_node_int(it->node, "axis", 0)), &picked);
}

/* In u8 data several elements share a byte along the last axis. */
static void gather_block_quantized(mt_inference *it)
{
    mt_shape data = mt_input_dims(it, 0), indices = mt_input_dims(it, 1);
    mt_dtype stored = mt_type_dtype(mt_input_type(it, 0));
    mt_dim per_byte = mt_dim_divide(mt_dim_of(8), mt_dim_of(mt_node_int(it->node, "bits", 4)));
    if (stored != MT_I4 && stored != MT_U4)
        mt_shape_set(&data, -1,
                     stored == MT_U8 ? mt_dim_multiply(mt_shape_dim(&data, -1), per_byte) : MT_ANY_DIM);
    mt_give_shape(it, 0, gathered_shape(&data, &indices, mt_node_int(it->node, "gather_axis", 0)));
}

static void gather_elements(mt_inference *it)
{
    mt_give_shape_of_input(it, 0, 1);
}

static void gather_nd(mt_inference *it)
{
    mt_shape data = mt_input_dims(it, 0), shape = mt_input_dims(it, 1);
    mt_dim used = mt_dim_add(mt_shape_dim(&shape, -1), mt_dim_of(mt_node_int(it->node, "batch_dims", 0)));
    mt_shape_remove(&shape, -1);
    mt_shape_append(&shape, &data, (int32_t)clamp(used.size, -1, MT_RANK_MAX + 1), data.rank);
    mt_give_shape(it, 0, shape);
}

static void pad(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_dim_list pads = mt_attr_or_input_list(it, "pads", 1); /* the first version's `paddings` stay unknown */
    mt_dim_list axes = axes_or_first(mt_input_list(it, 3), shape.rank);
    uint32_t set;
    if (!mt_axis_set(&axes, shape.rank, &set)) {
        mt_give_shape(it, 0, mt_shape_of_rank(shape.rank));
        return;
    }
    for (int32_t i = 0; i < axes.count; i++) {
        mt_dim added =
            pads.count == 2 * axes.count ? mt_dim_add(pads.items[i], pads.items[axes.count + i]) : MT_ANY_DIM;
        mt_shape_set(&shape, axes.items[i].size, mt_dim_add(mt_shape_dim(&shape, axes.items[i].size), added));
    }
    mt_give_shape(it, 0, shape);
}

static void center_crop_pad(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_dim_list sizes = mt_input_list(it, 1), axes = axes_or_first(mt_attr_list(it, "axes"), shape.rank);
    for (int32_t i = 0; i < axes.count; i++)
        mt_shape_set(&shape, axes.items[i].size, item_of(&sizes, i));
    mt_give_shape(it, 0, axes.count < 0 ? MT_NO_SHAPE : shape);
}

/* With an axis, that one's size depends on the data; without, the input is flattened. */
static mt_shape selected_along_axis(const mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_shape_set(&shape, mt_attr_dim(it, "axis").size, MT_ANY_DIM);
    return mt_node_attr(it->node, "axis") ? shape : mt_shape_of_rank(1);
}

static void compress(mt_inference *it)
{
    mt_give_shape(it, 0, selected_along_axis(it));
}

static void unique(mt_inference *it)
{
    mt_give_shape(it, 0, selected_along_axis(it));
    for (size_t slot = 1; slot < it->node->output_count; slot++)
        mt_give_shape(it, slot, mt_shape_of_rank(1));
}

static void non_zero(mt_inference *it)
{
    int32_t rank = mt_type_rank(mt_input_type(it, 0));
    mt_give_shape(it, 0, MT_SHAPE(rank > 0 ? mt_dim_of(rank) : MT_ANY_DIM, MT_ANY_DIM));
}

static void one_hot(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    const mt_tensor *depth = mt_input_constant(it, 1);
    mt_dim classes =
        depth && depth->count == 1 ? mt_dim_of(mt_tensor_int_at(depth, 0)) : mt_input_scalar(it, 1);
    mt_shape_insert(&shape, mt_node_int(it->node, "axis", -1), classes);
    mt_give_shape(it, 0, shape);
}

static void top_k(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_shape_set(&shape, mt_node_int(it->node, "axis", -1),
                 mt_has_input(it, 1) ? mt_input_scalar(it, 1) : mt_attr_dim(it, "k"));
    mt_give_shape(it, 0, shape);
    mt_give_shape(it, 1, shape);
}

static void non_max_suppression(mt_inference *it)
{
    mt_give_shape(it, 0, MT_SHAPE(MT_ANY_DIM, mt_dim_of(3)));
}

const mt_shape_row mt_shapes_indexing[] = {
    {"", "Concat", concat},
    {MT_MICROSOFT, "QLinearConcat", quantized_concat},
    {"", "Split", split},
    {"", "Slice DynamicSlice", slice},
    {"", "Gather", gather},
    {MT_MICROSOFT, "GatherBlockQuantized", gather_block_quantized},
    {"", "GatherElements", gather_elements},
    {"", "GatherND", gather_nd},
    {MT_MICROSOFT, "GatherND", gather_nd},
    {"", "Pad", pad},
    {"", "CenterCropPad", center_crop_pad},
    {"", "Compress", compress},
    {"", "Unique", unique},
    {"", "NonZero", non_zero},
    {"", "OneHot", one_hot},
    {"", "TopK", top_k},
    {"", "NonMaxSuppression", non_max_suppression},
    {0},
};
