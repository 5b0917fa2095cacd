/* Operators on images and signals: convolution, pooling, resampling and Fourier transforms. */
#include "core/infer/shapes/table.h"

#include <math.h>

enum { FIRST_SPATIAL_AXIS = 2 };

/* A sliding window along one spatial axis. */
typedef struct {
    mt_dim extent; /* of the kernel, with its dilation */
    mt_dim stride, pad_before, padding;
    bool same; /* the padding is whatever keeps the size, apart from the stride */
} window;

static window window_at(const mt_inference *it, const mt_shape *weights, int32_t index, int32_t axes)
{
    size_t at = (size_t)index;
    mt_dim kernel = mt_dim_of(
        mt_node_int_at(it->node, "kernel_shape", at, mt_shape_dim(weights, index + FIRST_SPATIAL_AXIS).size));
    mt_dim gaps = mt_dim_multiply(mt_dim_subtract(kernel, mt_dim_of(1)),
                                  mt_dim_of(mt_node_int_at(it->node, "dilations", at, 1)));
    window w = {.extent = mt_dim_add(gaps, mt_dim_of(1)),
                .stride = mt_dim_of(mt_node_int_at(it->node, "strides", at, 1)),
                .pad_before = mt_dim_of(mt_node_int_at(it->node, "pads", at, 0)),
                .same = mt_attr_is(it, "auto_pad", "SAME_UPPER") || mt_attr_is(it, "auto_pad", "SAME_LOWER")};
    w.padding = mt_dim_add(w.pad_before, mt_dim_of(mt_node_int_at(it->node, "pads", at + (size_t)axes, 0)));
    if (w.padding.size != 0 && (w.same || mt_attr_is(it, "auto_pad", "VALID")))
        w = (window){MT_ANY_DIM, MT_ANY_DIM, MT_ANY_DIM,
                     MT_ANY_DIM}; /* runtimes differ on which one counts */
    return w;
}

static mt_dim window_positions(mt_dim size, window w, bool round_up)
{
    mt_dim one = mt_dim_of(1);
    if (w.same)
        return mt_dim_divide_up(size, w.stride);
    if (w.stride.size == 1)
        return mt_dim_add(size, mt_dim_add(mt_dim_subtract(w.padding, w.extent), one));

    mt_dim room = mt_dim_subtract(mt_dim_add(size, w.padding), w.extent);
    if (room.size < 0 || w.stride.size <= 0)
        return MT_ANY_DIM;
    if (!round_up)
        return mt_dim_add(mt_dim_divide(room, w.stride), one);
    /* A last window that would start in the padding is dropped. */
    mt_dim steps = mt_dim_divide_up(room, w.stride);
    bool dropped = mt_dim_multiply(steps, w.stride).size >= mt_dim_add(size, w.pad_before).size;
    return dropped ? steps : mt_dim_add(steps, one);
}

/* The first operand's shape; if even its rank is unknown, the kernel tells that. */
static mt_shape image_shape(const mt_inference *it, const mt_shape *weights)
{
    mt_shape image = mt_input_dims(it, 0);
    if (image.rank == MT_RANK_UNKNOWN)
        image = mt_shape_of_rank(weights->rank);
    return image.rank > FIRST_SPATIAL_AXIS ? image : MT_NO_SHAPE;
}

static mt_shape slide(const mt_inference *it, const mt_shape *weights)
{
    mt_shape shape = image_shape(it, weights);
    int32_t axes = shape.rank - FIRST_SPATIAL_AXIS;
    bool round_up = mt_node_int(it->node, "ceil_mode", 0) != 0;
    for (int32_t i = 0; i < axes; i++) {
        mt_dim *dim = &shape.dims[i + FIRST_SPATIAL_AXIS];
        *dim = window_positions(*dim, window_at(it, weights, i, axes), round_up);
    }
    return shape;
}

static void convolve(mt_inference *it, size_t weight_slot)
{
    mt_shape weights = mt_input_dims(it, weight_slot), shape = slide(it, &weights);
    mt_shape_set(&shape, 1, mt_shape_dim(&weights, 0));
    if (!mt_node_int(it->node, "channels_last", 0))
        mt_give_shape(it, 0, shape);
}

static void conv(mt_inference *it)
{
    convolve(it, 1);
}

static void quantized_conv(mt_inference *it)
{
    convolve(it, 3);
}

/* Weights of the right rank and no known size, for operators that have only kernel_shape. */
static mt_shape no_weights(const mt_inference *it)
{
    int32_t axes = mt_attr_list(it, "kernel_shape").count;
    return axes > 0 ? mt_shape_of_rank(axes + FIRST_SPATIAL_AXIS) : MT_NO_SHAPE;
}

static void pool(mt_inference *it)
{
    mt_shape weights = no_weights(it), shape = slide(it, &weights);
    /* ONNX Runtime pads for the kernel without its dilation, so its result is smaller than the standard's. */
    int32_t axes = shape.rank - FIRST_SPATIAL_AXIS;
    for (int32_t i = 0; i < axes; i++)
        if (window_at(it, &weights, i, axes).same && mt_node_int_at(it->node, "dilations", (size_t)i, 1) != 1)
            shape.dims[i + FIRST_SPATIAL_AXIS] = MT_ANY_DIM;
    for (size_t slot = 0; slot < 2 && !mt_node_int(it->node, "channels_last", 0); slot++)
        mt_give_shape(it, slot, shape);
}

static mt_shape spread(const mt_inference *it, const mt_shape *weights)
{
    mt_shape shape = image_shape(it, weights);
    int32_t axes = shape.rank - FIRST_SPATIAL_AXIS;
    mt_dim_list wanted = mt_attr_list(it, "output_shape");
    for (int32_t i = 0; i < axes; i++) {
        mt_dim *dim = &shape.dims[i + FIRST_SPATIAL_AXIS];
        mt_dim extra = mt_dim_of(mt_node_int_at(it->node, "output_padding", (size_t)i, 0));
        window w = window_at(it, weights, i, axes);
        mt_dim edge = mt_dim_subtract(mt_dim_add(w.extent, extra), mt_dim_add(w.padding, w.stride));
        if (wanted.count != MT_LIST_ABSENT)
            *dim = wanted.count >= axes ? wanted.items[wanted.count - axes + i] : MT_ANY_DIM;
        else if (w.same) /* runtimes differ where that would take negative or extra padding */
            *dim = edge.size >= 0 && extra.size == 0 ? mt_dim_multiply(*dim, w.stride) : MT_ANY_DIM;
        else
            *dim = mt_dim_add(mt_dim_multiply(*dim, w.stride), edge);
    }
    return shape;
}

static void conv_transpose(mt_inference *it)
{
    mt_shape weights = mt_input_dims(it, 1), shape = spread(it, &weights);
    mt_shape_set(&shape, 1,
                 mt_dim_multiply(mt_shape_dim(&weights, 1), mt_dim_of(mt_node_int(it->node, "group", 1))));
    mt_give_shape(it, 0, shape);
}

static void max_unpool(mt_inference *it)
{
    mt_shape weights = no_weights(it);
    mt_dim_list wanted = mt_input_list(it, 2);
    mt_give_shape(it, 0, mt_has_input(it, 2) ? mt_shape_from_list(&wanted) : spread(it, &weights));
}

static void col2im(mt_inference *it)
{
    mt_dim_list sizes = mt_input_list(it, 1), block_sizes = mt_input_list(it, 2);
    mt_shape image = mt_shape_from_list(&sizes), block = mt_shape_from_list(&block_sizes);
    mt_dim channels = mt_dim_divide(mt_input_dim(it, 0, 1), mt_shape_product(&block, 0, block.rank));
    mt_shape shape = MT_SHAPE(mt_input_dim(it, 0, 0), channels);
    mt_shape_append(&shape, &image, 0, image.rank);
    mt_give_shape(it, 0, shape);
}

/* Runtimes multiply in f32 or in f64, so a size is known only where both give the same. */
static mt_dim scaled_size(mt_dim size, double scale)
{
    if (scale == 1)
        return size;
    double exact = floor((double)size.size * scale);
    bool certain =
        size.size >= 0 && scale > 0 && exact < 0x1p24 && exact == floorf((float)size.size * (float)scale);
    return certain ? mt_dim_of((int64_t)exact) : MT_ANY_DIM;
}

/* The scale of the `index`th of `count` resized axes, or NaN. */
static double resize_scale(const mt_inference *it, int32_t index, int32_t count)
{
    const mt_attr *attr = mt_node_attr(it->node, "scales");
    if (attr)
        return !attr->ref && attr->kind == MT_ATTR_FLOATS && attr->count == (uint32_t)count
                   ? attr->floats[index]
                   : NAN;
    const mt_tensor *scales = mt_input_constant(it, it->op->since < 11 ? 1 : 2);
    return scales && scales->count == (uint64_t)count ? mt_tensor_at(scales, (uint64_t)index) : NAN;
}

static void resize(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_dim_list axes = mt_attr_list(it, "axes"), sizes = mt_input_list(it, 3);
    bool has_axes = axes.count != MT_LIST_ABSENT, by_size = sizes.count != MT_LIST_ABSENT && sizes.count != 0;
    if (shape.rank == MT_RANK_UNKNOWN && !has_axes && by_size)
        shape = mt_shape_of_rank(sizes.count);
    bool stretches = !mt_node_attr(it->node, "keep_aspect_ratio_policy") ||
                     mt_attr_is(it, "keep_aspect_ratio_policy", "stretch");
    bool crops = mt_attr_is(it, "coordinate_transformation_mode", "tf_crop_and_resize");

    int32_t count = has_axes ? axes.count : shape.rank;
    for (int32_t i = 0; i < count; i++) {
        int64_t axis = has_axes ? axes.items[i].size : i;
        mt_dim size = MT_ANY_DIM;
        if (by_size && stretches && sizes.count == count)
            size = sizes.items[i];
        else if (!by_size && !crops)
            size = scaled_size(mt_shape_dim(&shape, axis), resize_scale(it, i, count));
        mt_shape_set(&shape, axis, size);
    }
    mt_give_shape(it, 0, count > 0 ? shape : MT_NO_SHAPE);
}

static void grid_sample(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 1);
    mt_shape_remove(&shape, -1);
    mt_shape_insert(&shape, 1, mt_input_dim(it, 0, 1));
    mt_give_shape(it, 0, shape);
}

static void give_regions(mt_inference *it, int64_t height, int64_t width)
{
    mt_give_shape(
        it, 0, MT_SHAPE(mt_input_dim(it, 1, 0), mt_input_dim(it, 0, 1), mt_dim_of(height), mt_dim_of(width)));
}

static void roi_align(mt_inference *it)
{
    give_regions(it, mt_node_int(it->node, "output_height", 1), mt_node_int(it->node, "output_width", 1));
}

static void max_roi_pool(mt_inference *it)
{
    give_regions(it, mt_node_int_at(it->node, "pooled_shape", 0, -1),
                 mt_node_int_at(it->node, "pooled_shape", 1, -1));
}

static mt_dim one_sided(mt_dim length)
{
    return mt_dim_add(mt_dim_divide(length, mt_dim_of(2)), mt_dim_of(1));
}

static void dft(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_dim axis = mt_dim_of(it->op->since < 20 ? mt_node_int(it->node, "axis", 1) : -2);
    if (mt_has_input(it, 2))
        axis = mt_input_scalar(it, 2);
    bool halved = mt_node_int(it->node, "onesided", 0) != 0;
    bool to_real = halved && mt_node_int(it->node, "inverse", 0);
    mt_dim length = mt_has_input(it, 1) ? mt_input_scalar(it, 1) : mt_shape_dim(&shape, axis.size);
    if ((halved || mt_has_input(it, 1)) && (!mt_dim_is_number(axis) || to_real))
        shape = mt_shape_of_rank(shape.rank);
    else if (mt_dim_is_number(axis))
        mt_shape_set(&shape, axis.size, halved ? one_sided(length) : length);
    mt_shape_set(&shape, -1, mt_dim_of(to_real ? 1 : 2));
    mt_give_shape(it, 0, shape);
}

static void stft(mt_inference *it)
{
    mt_dim length = mt_has_input(it, 3) ? mt_input_scalar(it, 3) : mt_input_dim(it, 2, 0);
    window frame = {.extent = length, .stride = mt_input_scalar(it, 1)};
    mt_dim bins = mt_node_int(it->node, "onesided", 1) ? one_sided(length) : length;
    mt_give_shape(it, 0,
                  MT_SHAPE(mt_input_dim(it, 0, 0), window_positions(mt_input_dim(it, 0, 1), frame, false),
                           bins, mt_dim_of(2)));
}

const mt_shape_row mt_shapes_spatial[] = {
    {"", "Conv ConvInteger DeformConv", conv},
    {MT_MICROSOFT, "FusedConv", conv},
    {"", "QLinearConv", quantized_conv},
    {MT_MICROSOFT, "QLinearConv", quantized_conv},
    {"", "AveragePool LpPool MaxPool", pool},
    {MT_MICROSOFT, "QLinearAveragePool", pool},
    {"", "ConvTranspose", conv_transpose},
    {"", "MaxUnpool", max_unpool},
    {"", "Col2Im", col2im},
    {"", "Resize Upsample", resize},
    {"", "GridSample", grid_sample},
    {MT_MICROSOFT, "GridSample", grid_sample},
    {"", "RoiAlign", roi_align},
    {"", "MaxRoiPool", max_roi_pool},
    {"", "DFT", dft},
    {"", "STFT", stft},
    {0},
};
