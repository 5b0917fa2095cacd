/* Attention, and the other fused parts of transformers. */
#include "core/infer/shapes/table.h"

/* Heads are an axis of a 4-D operand, and are packed into the last axis of a 3-D one. */
typedef struct {
    mt_dim count, length, size;
} heads;

static heads heads_of(const mt_inference *it, size_t slot, const char *count_attr)
{
    mt_shape shape = mt_input_dims(it, slot);
    if (shape.rank == 4)
        return (heads){shape.dims[1], shape.dims[2], shape.dims[3]};
    if (shape.rank != 3)
        return (heads){MT_ANY_DIM, MT_ANY_DIM, MT_ANY_DIM};
    mt_dim count = mt_attr_dim(it, count_attr);
    return (heads){count, shape.dims[1], mt_dim_divide(shape.dims[2], count)};
}

static void attention(mt_inference *it)
{
    heads query = heads_of(it, 0, "q_num_heads"), key = heads_of(it, 1, "kv_num_heads");
    heads value = heads_of(it, 2, "kv_num_heads");
    mt_dim batch = mt_input_dim(it, 0, 0);
    mt_dim total = mt_has_input(it, 4) ? mt_dim_add(mt_input_dim(it, 4, 2), key.length) : key.length;

    mt_shape result = mt_input_dims(it, 0);
    mt_shape_set(&result, -1, result.rank == 3 ? mt_dim_multiply(query.count, value.size) : value.size);
    mt_give_shape(it, 0, result);
    mt_give_shape(it, 1, MT_SHAPE(batch, key.count, total, key.size));
    mt_give_shape(it, 2, MT_SHAPE(batch, value.count, total, value.size));
    mt_give_shape(it, 3, MT_SHAPE(batch, query.count, query.length, total));
}

static void give_tokens(mt_inference *it, size_t slot, mt_dim width)
{
    mt_give_shape(it, slot, MT_SHAPE(mt_input_dim(it, 0, 0), mt_input_dim(it, 0, 1), width));
}

/* A cache either grows or is a buffer written in place, and the file does not say which. */
static void give_cache(mt_inference *it, size_t slot, size_t past, int32_t rank)
{
    mt_shape shape = mt_input_dims(it, past);
    if (shape.rank != rank)
        shape = mt_shape_of_rank(rank);
    mt_shape_set(&shape, -2, MT_ANY_DIM);
    mt_give_shape(it, slot, shape);
}

/* Its weights project the input to query, key and value. */
static void projecting_attention(mt_inference *it)
{
    mt_dim third = mt_dim_divide(mt_input_dim(it, 1, 1), mt_dim_of(3));
    give_tokens(it, 0, mt_dim_of(mt_node_int_at(it->node, "qkv_hidden_sizes", 2, third.size)));
    mt_give_shape(it, 1, mt_shape_of_rank(5));
}

static void multi_head_attention(mt_inference *it)
{
    mt_shape query = mt_input_dims(it, 0), value = mt_input_dims(it, 2);
    mt_dim width = MT_ANY_DIM;
    if (value.rank == 3)
        width = value.dims[2];
    else if (value.rank == 4)
        width = mt_dim_multiply(value.dims[1], value.dims[3]);
    else if (query.rank == 5)
        width = mt_dim_multiply(query.dims[2], query.dims[4]);
    give_tokens(it, 0, width);
    give_cache(it, 1, 6, 4);
    give_cache(it, 2, 7, 4);
}

static void group_query_attention(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_dim width = mt_shape_dim(&shape, -1);
    if (!mt_has_input(it, 1)) { /* the query holds the keys' and the values' heads too */
        mt_dim count = mt_attr_dim(it, "num_heads"), shared = mt_attr_dim(it, "kv_num_heads");
        width = mt_dim_multiply(count, mt_dim_divide(width, mt_dim_add(count, mt_dim_add(shared, shared))));
    }
    mt_shape_set(&shape, -1, width);
    mt_give_shape(it, 0, shape);
    give_cache(it, 1, 3, 4);
    give_cache(it, 2, 4, 4);
}

static void embed_layer_normalization(mt_inference *it)
{
    give_tokens(it, 0, mt_input_dim(it, 2, 1));
    mt_give_shape(it, 1, mt_shape_of_rank(1));
    give_tokens(it, 2, mt_input_dim(it, 2, 1));
}

static void bias_split_gelu(mt_inference *it)
{
    give_tokens(it, 0, mt_dim_divide(mt_input_dim(it, 0, 2), mt_dim_of(2)));
}

static void flex_attention(mt_inference *it)
{
    mt_shape shape = mt_input_dims(it, 0);
    mt_shape_set(&shape, 3, mt_input_dim(it, 2, 3));
    mt_give_shape(it, 0, shape);
}

static void gated_unit(mt_inference *it)
{
    mt_shape gate = mt_input_dims(it, 0), value = mt_input_dims(it, 1);
    mt_give_shape(it, 0, mt_shape_broadcast(&gate, &value));
}

static void causal_conv(mt_inference *it)
{
    mt_give_shape_of_input(it, 0, 0);
    mt_give_shape(it, 1, MT_SHAPE(mt_input_dim(it, 0, 0), mt_input_dim(it, 0, 1), MT_ANY_DIM));
}

static void grouped_mat_mul(mt_inference *it)
{
    mt_dim width = mt_input_dim(it, 1, mt_node_int(it->node, "transB", 0) ? 1 : 2);
    mt_give_shape(it, 0, MT_SHAPE(mt_input_dim(it, 0, 0), mt_input_dim(it, 2, 1), width));
}

/* The state has the type of the one passed in, or else that of the query. */
static void linear_attention(mt_inference *it)
{
    give_tokens(it, 0, MT_ANY_DIM);
    it->tentative = !mt_has_input(it, 3);
    for (size_t slot = 1; it->tentative && slot < it->node->output_count; slot++)
        mt_give_dtype(it, slot, mt_type_dtype(mt_input_type(it, 0)));
}

const mt_shape_row mt_shapes_attention[] = {
    {"", "Attention", attention},
    {"ai.onnx.preview", "FlexAttention", flex_attention},
    {"", "GeGLU SwiGLU", gated_unit},
    {"", "CausalConvWithState", causal_conv},
    {"", "GroupedMatMul", grouped_mat_mul},
    {"", "LinearAttention", linear_attention},
    {MT_MICROSOFT, "Attention QAttention", projecting_attention},
    {MT_MICROSOFT, "MultiHeadAttention", multi_head_attention},
    {MT_MICROSOFT, "GroupQueryAttention", group_query_attention},
    {MT_MICROSOFT, "EmbedLayerNormalization QEmbedLayerNormalization", embed_layer_normalization},
    {MT_MICROSOFT, "BiasSplitGelu", bias_split_gelu},
    {0},
};
