/* Reductions, normalisations and losses. */
#include "core/infer/shapes/table.h"

static mt_shape reduced(const mt_shape *input, uint32_t axes, bool keep)
{
    mt_shape shape = input->rank == MT_RANK_UNKNOWN ? MT_NO_SHAPE : MT_SCALAR;
    for (int32_t i = 0; i < input->rank; i++)
        if (keep || !(axes >> i & 1))
            mt_shape_push(&shape, axes >> i & 1 ? mt_dim_of(1) : input->dims[i]);
    return shape;
}

static mt_shape reduction_shape(const mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    mt_dim_list axes = mt_attr_or_input_list(it, "axes", 1);
    bool keep = mt_node_int(it->node, "keepdims", 1) != 0;
    uint32_t set;
    if (axes.count == MT_LIST_ABSENT || axes.count == 0) {
        if (mt_node_int(it->node, "noop_with_empty_axes", 0))
            return input;
        return keep ? reduced(&input, UINT32_MAX, true) : MT_SCALAR;
    }
    if (mt_axis_set(&axes, input.rank, &set))
        return reduced(&input, set, keep);
    return keep ? mt_shape_of_rank(input.rank) : MT_NO_SHAPE;
}

static void reduce(mt_inference *it)
{
    mt_give_shape(it, 0, reduction_shape(it));
}

/* The product of a shape is how exporters count elements. */
static void reduce_product(mt_inference *it)
{
    mt_dim_list factors = mt_input_list(it, 0),
                product = {1, {factors.count < 0 ? MT_ANY_DIM : mt_dim_of(1)}};
    for (int32_t i = 0; i < factors.count; i++)
        product.items[0] = mt_dim_multiply(product.items[0], factors.items[i]);
    mt_give_elements(it, reduction_shape(it), &product);
}

static void arg_extreme(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    int32_t axis = mt_axis(mt_node_int(it->node, "axis", 0), input.rank);
    if (axis >= 0)
        mt_give_shape(it, 0, reduced(&input, 1U << axis, mt_node_int(it->node, "keepdims", 1) != 0));
}

static void global_pool(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    bool channels_last = mt_node_int(it->node, "channels_last", 0) && input.rank > 0;
    uint32_t kept = 1U | 1U << (channels_last ? input.rank - 1 : 1);
    mt_give_shape(it, 0, reduced(&input, ~kept, true));
}

static void normalize(mt_inference *it)
{
    mt_give_shape_of_input(it, 0, 0);
}

/* The later results are statistics, one for each channel like the inputs from `parameter` on. */
static void give_channel_results(mt_inference *it, size_t parameter)
{
    mt_give_shape_of_input(it, 0, 0);
    for (size_t slot = 1; slot < it->node->output_count; slot++)
        mt_give_shape_of_input(it, slot, parameter);
}

static void batch_normalization(mt_inference *it)
{
    give_channel_results(it, 3);
}

static void batch_normalization_grad(mt_inference *it)
{
    give_channel_results(it, 2);
}

static void layer_normalization(mt_inference *it)
{
    mt_shape input = mt_input_dims(it, 0);
    int32_t axis = mt_axis(mt_node_int(it->node, "axis", -1), input.rank);
    mt_give_shape_of_input(it, 0, 0);
    for (size_t slot = 1; axis >= 0 && slot < it->node->output_count; slot++)
        mt_give_shape(it, slot, reduced(&input, UINT32_MAX << axis, true));
}

static void skip_layer_normalization(mt_inference *it)
{
    mt_give_shape_of_input(it, 0, 0);
    mt_give_shape_of_input(it, 3, 0);
}

static void loss(mt_inference *it)
{
    mt_give_shape(it, 0, mt_attr_is(it, "reduction", "none") ? mt_input_dims(it, 1) : MT_SCALAR);
    mt_give_shape_of_input(it, 1, 0);
}

const mt_shape_row mt_shapes_reduce[] = {
    {"",
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum "
     "ReduceSumSquare",
     reduce},
    {"", "ReduceProd", reduce_product},
    {"", "ArgMax ArgMin", arg_extreme},
    {"", "GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool},
    {MT_MICROSOFT, "QLinearGlobalAveragePool", global_pool},
    {"",
     "GroupNormalization InstanceNormalization LRN LpNormalization MeanVarianceNormalization "
     "RMSNormalization",
     normalize},
    {MT_MICROSOFT, "GroupNorm SkipGroupNorm", normalize},
    {"", "BatchNormalization", batch_normalization},
    {MT_MICROSOFT, "BatchNormInternal", batch_normalization},
    {MT_MICROSOFT, "BatchNormalizationGrad", batch_normalization_grad},
    {"", "LayerNormalization SimplifiedLayerNormalization", layer_normalization},
    {MT_MICROSOFT, "SkipLayerNormalization SkipSimplifiedLayerNormalization", skip_layer_normalization},
    {"", "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", loss},
    {0},
};
