#include "passes/measure/shadow/scores.h"

#include "core/graph/build.h"
#include "core/ops/traits.h"

#include <float.h>

enum { LEAST_OPSET = 11, MASK_SLOT = 3, KEY_COUNTS_SLOT = 6 };

/* Slot 0 is the query, so 0 stands for none. */
typedef struct {
    const char *domain, *op;
    const char *query_heads, *key_heads; /* attributes */
    size_t key, past_key, bias;
    size_t weights; /* that project the input to queries, keys and values; the past then has values too */
} layout;

static const layout layouts[] = {
    {"", "Attention", "q_num_heads", "kv_num_heads", .key = 1, .past_key = 4},
    {"com.microsoft", "Attention", "num_heads", "num_heads", .past_key = 4, .bias = 2, .weights = 1},
    {"com.microsoft", "MultiHeadAttention", "num_heads", "num_heads", .key = 1, .past_key = 6, .bias = 3},
    {"com.microsoft", "GroupQueryAttention", "num_heads", "kv_num_heads", .key = 1, .past_key = 3},
};

typedef struct {
    mt_edit *edit;
    mt_place place;
    const mt_node *node; /* in the base, which has the types */
} site;

#define OP(at, op, ...) mt_build_op((at)->edit, (at)->place, op, MT_IDS(__VA_ARGS__), MT_NO_ATTRS, "scores")
#define ON_AXIS(at, op, axis, ...)                                                                     \
    mt_build_op((at)->edit, (at)->place, op, MT_IDS(__VA_ARGS__), MT_ATTRS(mt_attr_int("axis", axis)), \
                "scores")
#define INTS(at, ...) ints(at, (const int64_t[]){__VA_ARGS__}, MT_COUNT(((const int64_t[]){__VA_ARGS__})))

static mt_value_id ints(const site *at, const int64_t *items, size_t count)
{
    return mt_build_constant(at->edit, at->place, "ints",
                             mt_tensor_ints(mt_edit_arena(at->edit), count, items));
}

static mt_value_id scalar(const site *at, mt_dtype dtype, double number)
{
    return mt_build_constant(at->edit, at->place, "number",
                             mt_tensor_scalar(mt_edit_arena(at->edit), dtype, number));
}

static mt_value_id input_at(const site *at, size_t slot)
{
    const mt_node *node = mt_graph_node(mt_edit_draft(at->edit), at->node->id);
    return slot < node->input_count ? node->inputs[slot] : MT_NONE;
}

static mt_value_id optional(const site *at, size_t slot)
{
    return slot ? input_at(at, slot) : MT_NONE;
}

static int32_t rank_at(const site *at, size_t slot)
{
    const mt_value *value = mt_node_input(mt_edit_base(at->edit), at->node, slot);
    return value ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
}

static mt_value_id sizes(const site *at, mt_value_id value, mt_value_id axes)
{
    return OP(at, "Gather", OP(at, "Shape", value), axes);
}

static mt_value_id swapped(const site *at, mt_value_id value, const int64_t order[static 4])
{
    return mt_build_op(at->edit, at->place, "Transpose", MT_IDS(value),
                       MT_ATTRS(mt_attr_ints(mt_edit_arena(at->edit), "perm", 4, order)), "scores");
}

/* From [batch, tokens, heads * size] to [batch, heads, tokens, size]. */
static mt_value_id by_head(const site *at, mt_value_id value, int64_t heads)
{
    return swapped(at, OP(at, "Reshape", value, INTS(at, 0, 0, heads, -1)), (const int64_t[]){0, 2, 1, 3});
}

static mt_value_id cut(const site *at, mt_value_id value, int64_t axis, int64_t first, int64_t end)
{
    return OP(at, "Slice", value, INTS(at, first), INTS(at, end), INTS(at, axis));
}

/* The bias holds that of the queries, of the keys and of the values in turn. */
static mt_value_id with_bias(const site *at, mt_value_id value, mt_value_id bias, int64_t part)
{
    if (!bias)
        return value;
    mt_value_id width = sizes(at, value, INTS(at, 2)), first = OP(at, "Mul", width, INTS(at, part));
    return OP(at, "Add", value, OP(at, "Slice", bias, first, OP(at, "Add", first, width)));
}

typedef struct {
    mt_value_id query, key; /* by head */
} operands;

/* One tensor has the heads of the queries, of the keys and of the values. */
static operands unpack(const site *at, const layout *row, int64_t heads, int64_t key_heads)
{
    mt_value_id packed = input_at(at, 0);
    int64_t all_heads = heads + 2 * key_heads;
    if (row->weights)
        packed = OP(at, "MatMul", packed, input_at(at, row->weights));
    if (optional(at, row->bias))
        packed = OP(at, "Add", packed, input_at(at, row->bias));
    const mt_attr *widths = mt_node_attr(at->node, "qkv_hidden_sizes");
    if (widths && widths->kind == MT_ATTR_INTS && widths->count && widths->ints[0] <= INT32_MAX &&
        widths->ints[0] > 0) {
        packed = cut(at, packed, 2, 0, 2 * widths->ints[0]);
        all_heads = heads + key_heads;
    }
    packed = by_head(at, packed, all_heads);
    return (operands){cut(at, packed, 1, 0, heads), cut(at, packed, 1, heads, heads + key_heads)};
}

static operands find_operands(const site *at, const layout *row)
{
    int64_t heads = mt_node_int(at->node, row->query_heads, 0);
    int64_t key_heads = mt_node_int(at->node, row->key_heads, 0);
    mt_value_id query = input_at(at, 0), key = optional(at, row->key), bias = optional(at, row->bias);
    if (!query || (row->weights && !input_at(at, row->weights)))
        return (operands){0};
    if (!heads || rank_at(at, 0) == 4)
        return (operands){query, key};
    if (heads < 0 || heads > INT32_MAX || key_heads <= 0 || key_heads > INT32_MAX || rank_at(at, 0) > 4)
        return (operands){0};
    if (!key)
        return unpack(at, row, heads, key_heads);

    /* Only where there may be a bias do the keys come in several ranks. */
    int32_t key_rank = row->bias ? rank_at(at, row->key) : 3;
    if (key_rank != 3 && key_rank != 4)
        return (operands){0};
    return (operands){by_head(at, with_bias(at, query, bias, 0), heads),
                      key_rank == 4 ? key : by_head(at, with_bias(at, key, bias, 1), key_heads)};
}

mt_value_id mt_build_scores(mt_edit *edit, mt_place place, const mt_node *node)
{
    const site *at = &(site){edit, place, node};
    const layout *row = layouts;
    while (row < layouts + MT_COUNT(layouts) && !mt_node_is_in(node, row->domain, row->op))
        row++;
    if (row == layouts + MT_COUNT(layouts) || mt_scope_opset(mt_edit_base(edit), MT_MAIN, "") < LEAST_OPSET)
        return MT_NONE;
    operands found = find_operands(at, row);
    if (!found.key)
        return MT_NONE;
    mt_value_id past = optional(at, row->past_key), keys = found.key;
    if (past)
        keys = ON_AXIS(at, "Concat", 2, row->weights ? OP(at, "Gather", past, scalar(at, MT_I64, 0)) : past,
                       keys);

    /* The heads that share their keys stand as one, with all their queries. */
    mt_value_id rest = INTS(at, -1);
    mt_value_id grouped =
        ON_AXIS(at, "Concat", 0, sizes(at, keys, INTS(at, 0, 1)), rest, sizes(at, keys, INTS(at, 3)));
    mt_value_id products = OP(at, "MatMul", OP(at, "Reshape", found.query, grouped),
                              swapped(at, keys, (const int64_t[]){0, 1, 3, 2}));
    return OP(at, "Reshape", products,
              ON_AXIS(at, "Concat", 0, sizes(at, found.query, INTS(at, 0, 1, 2)), rest));
}

static mt_value_id scale_of(const site *at)
{
    if (mt_node_attr(at->node, "scale"))
        return scalar(at, MT_F32, mt_node_float(at->node, "scale", 1));
    int64_t heads = rank_at(at, 0) == 4 ? 1 : mt_node_int(at->node, "q_num_heads", 1);
    mt_value_id width = mt_build_cast(at->edit, at->place, sizes(at, input_at(at, 0), INTS(at, -1)), MT_F32);
    return OP(at, "Sqrt", OP(at, "Div", scalar(at, MT_F32, (double)heads), width));
}

static bool has_keys_for_each_head(const site *at)
{
    const mt_graph *graph = mt_edit_base(at->edit);
    if (rank_at(at, 0) != 4 || rank_at(at, 1) != 4)
        return mt_node_int(at->node, "q_num_heads", 0) == mt_node_int(at->node, "kv_num_heads", -1);
    int64_t heads = mt_node_input(graph, at->node, 0)->type->dims[1].size;
    return heads > 0 && heads == mt_node_input(graph, at->node, 1)->type->dims[1].size;
}

/* ONNX Runtime takes no mask by head where heads share their keys. A mask may be shorter than the keys where
 * their counts are given, and a cap would shrink the difference. */
bool mt_bias_scores(mt_edit *edit, mt_place place, const mt_node *node, mt_value_id exact,
                    mt_value_id rounded)
{
    const site *at = &(site){edit, place, node};
    mt_value_id mask = input_at(at, MASK_SLOT);
    mt_dtype mask_type = mt_value_dtype(mt_node_input(mt_edit_base(edit), node, MASK_SLOT));
    if (!mt_node_is(node, "Attention") || !has_keys_for_each_head(at) || input_at(at, KEY_COUNTS_SLOT) ||
        mt_node_float(node, "softcap", 0) != 0 ||
        (mask && mask_type != MT_BOOL && !mt_is_compute_type(mask_type)))
        return false;
    mt_value_id bias = OP(at, "Mul", OP(at, "Sub", rounded, exact), scale_of(at));
    if (mask)
        bias = mask_type == MT_BOOL ? OP(at, "Where", mask, bias, scalar(at, MT_F32, -FLT_MAX))
                                    : OP(at, "Add", mask, bias);
    mt_edit_set_input(edit, node->id, MASK_SLOT, bias);
    return true;
}

mt_value_id mt_build_spoilt(mt_edit *edit, mt_place place, mt_value_id result, mt_value_id rounded)
{
    const site *at = &(site){edit, place, NULL};
    mt_value_id zero = mt_build_op(edit, place, "ReduceSum", MT_IDS(OP(at, "Sub", rounded, rounded)),
                                   MT_ATTRS(mt_attr_int("keepdims", 0)), "scores");
    return OP(at, "Add", result, zero);
}
