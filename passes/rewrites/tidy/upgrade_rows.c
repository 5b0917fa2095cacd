/* The changes of signature or meaning in the default domain since opset 6 that have no file of their own. */
#include "core/graph/query.h"
#include "core/ops/revisions.h"
#include "passes/rewrites/tidy/upgrade.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

static void add_caveat(mt_upgrade *up, const char *text)
{
    for (size_t i = 0; i < up->caveats->count; i++)
        if (strcmp(up->caveats->items[i], text) == 0)
            return;
    MT_PUSH(up->arena, *up->caveats, text);
}

/* ---- Attributes that became inputs */

/* An empty list means the same as none where the attribute is optional. */
static mt_status move_ints(mt_upgrade *up, const char *name, size_t slot, bool required, mt_error *err)
{
    const mt_attr *attr = mt_node_attr(mt_upgrade_subject(up), name);
    if (attr ? attr->kind != MT_ATTR_INTS : required)
        return mt_fail(err, MT_ERR_MODEL, "it needs a list of integers as '%s'", name);
    if (attr && (attr->count || required))
        mt_edit_set_input(up->edit, up->node, slot, mt_upgrade_ints(up, name, attr->count, attr->ints));
    mt_upgrade_drop_attr(up, name);
    return MT_OK;
}

/* It is left out where it says what the new default does. */
static mt_status move_float(mt_upgrade *up, const char *name, size_t slot, double value, bool is_default,
                            mt_error *err)
{
    mt_upgrade_drop_attr(up, name);
    if (is_default)
        return MT_OK;
    mt_value_id input;
    MT_TRY(mt_upgrade_like_input(up, name, mt_tensor_scalar(mt_edit_arena(up->edit), MT_F32, value), &input,
                                 err));
    mt_edit_set_input(up->edit, up->node, slot, input);
    return MT_OK;
}

static mt_status list_to_input(mt_upgrade *up, mt_error *err)
{
    return move_ints(up, up->row->attrs[0], 1, mt_node_is(mt_upgrade_subject(up), "Unsqueeze"), err);
}

static mt_status slice_10(mt_upgrade *up, mt_error *err)
{
    MT_TRY(move_ints(up, "starts", 1, true, err));
    MT_TRY(move_ints(up, "ends", 2, true, err));
    return move_ints(up, "axes", 3, false, err);
}

static mt_status top_k_10(mt_upgrade *up, mt_error *err)
{
    int64_t k = mt_node_int(mt_upgrade_subject(up), "k", -1);
    if (k < 0)
        return mt_fail(err, MT_ERR_MODEL, "it needs a count as 'k'");
    mt_edit_set_input(up->edit, up->node, 1, mt_upgrade_ints(up, "k", 1, &k));
    mt_upgrade_drop_attr(up, "k");
    return MT_OK;
}

/* The bounds were f32's limits by default, and are now the type's own: that differs only for f64. */
static mt_status clip_11(mt_upgrade *up, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    double low = mt_node_float(node, "min", -FLT_MAX), high = mt_node_float(node, "max", FLT_MAX);
    bool is_f64 = mt_type_dtype(mt_upgrade_input_type(up, 0)) == MT_F64;
    MT_TRY(move_float(up, "min", 1, low, low == -FLT_MAX && !is_f64, err));
    return move_float(up, "max", 2, high, high == FLT_MAX && !is_f64, err);
}

static mt_status pad_11(mt_upgrade *up, mt_error *err)
{
    double value = mt_node_float(mt_upgrade_subject(up), "value", 0);
    MT_TRY(move_ints(up, "pads", 1, true, err));
    return move_float(up, "value", 2, value,
                      value == 0 || !mt_upgrade_has_string(up, "mode", "constant", "constant"), err);
}

static mt_status dropout_12(mt_upgrade *up, mt_error *err)
{
    (void)err;
    const mt_value *mask = mt_node_output(up->graph, mt_upgrade_subject(up), 1);
    if (mask && mt_value_is_used(mask))
        add_caveat(
            up,
            "from opset 12 on, the mask of a Dropout that does not train is all true, where it was undefined "
            "and ONNX Runtime gave zeros");
    double ratio = mt_node_float(mt_upgrade_subject(up), "ratio", 0.5);
    if (ratio != 0.5)
        mt_edit_set_input(
            up->edit, up->node, 1,
            mt_upgrade_weight(up, "ratio", mt_tensor_scalar(mt_edit_arena(up->edit), MT_F32, ratio)));
    mt_upgrade_drop_attr(up, "ratio");
    return MT_OK;
}

/* The default changed too, from 1 to -2. */
static mt_status dft_20(mt_upgrade *up, mt_error *err)
{
    (void)err;
    int64_t axis = mt_node_int(mt_upgrade_subject(up), "axis", 1);
    const mt_tensor *scalar = mt_tensor_from(mt_edit_arena(up->edit), MT_I64, 0, NULL, MT_I64, &axis);
    mt_edit_set_input(up->edit, up->node, 2, mt_upgrade_weight(up, "axis", scalar));
    mt_upgrade_drop_attr(up, "axis");
    return MT_OK;
}

/* ---- Broadcasting, which opset 7 made implicit */

/* Adds axes of size 1 to input 1, so that it lines up with input 0 from `axis` on. */
static mt_status align_at(mt_upgrade *up, int64_t axis, mt_error *err)
{
    enum { MAX_ADDED = 64 };
    int64_t rank = mt_type_rank(mt_upgrade_input_type(up, 0)),
            own = mt_type_rank(mt_upgrade_input_type(up, 1));
    if (rank < 0 || own < 0)
        return mt_fail(err, MT_ERR_MODEL, "it broadcasts from an axis, and the rank of an input is unknown");
    if (axis < -rank || axis > rank || rank - own > MAX_ADDED)
        return mt_fail(err, MT_ERR_MODEL, "its axis %" PRId64 " does not fit rank %" PRId64, axis, rank);
    int64_t axes[MAX_ADDED], count = rank - own - (axis < 0 ? axis + rank : axis);
    if (count <= 0 || own == 0)
        return MT_OK;
    for (int64_t i = 0; i < count; i++)
        axes[i] = own + i;
    mt_attr attr = mt_attr_ints(mt_edit_arena(up->edit), "axes", (size_t)count, axes);
    mt_value_id input = mt_upgrade_subject(up)->inputs[1];
    mt_edit_set_input(up->edit, up->node, 1,
                      mt_upgrade_before(up, "Unsqueeze", MT_IDS(input), MT_ATTRS(attr)));
    return MT_OK;
}

static mt_status broadcast_7(mt_upgrade *up, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    if (mt_node_int(node, "broadcast", 0) && mt_node_attr(node, "axis"))
        MT_TRY(align_at(up, mt_node_int(node, "axis", 0), err));
    mt_upgrade_drop_attr(up, "broadcast");
    mt_upgrade_drop_attr(up, "axis");
    return MT_OK;
}

/* A list of slopes was one for each channel. */
static mt_status prelu_7(mt_upgrade *up, mt_error *err)
{
    const mt_type *slope = mt_upgrade_input_type(up, 1);
    return mt_type_rank(slope) > 1 || mt_known_size(slope, 0) == 1 ? MT_OK : align_at(up, 1, err);
}

/* Runtimes never read is_test: they infer, unless a BatchNormalization gives its statistics. */
static mt_status drop_named_attr(mt_upgrade *up, mt_error *err)
{
    (void)err;
    mt_upgrade_drop_attr(up, up->row->attrs[0]);
    return MT_OK;
}

/* ---- The rest */

/* Every operand had a batch axis in front. */
static mt_status scan_9(mt_upgrade *up, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    if (mt_node_input(up->graph, node, 0))
        return mt_fail(err, MT_ERR_MODEL, "opset 9 dropped its sequence lengths");
    bool is_single = false;
    for (size_t slot = 1; slot < node->input_count; slot++) {
        if (!node->inputs[slot])
            return mt_fail(err, MT_ERR_MODEL, "it has no input %zu", slot);
        is_single |= mt_known_size(mt_upgrade_input_type(up, slot), 0) == 1;
    }
    if (!is_single)
        return mt_fail(err, MT_ERR_MODEL,
                       "opset 9 dropped its batch axis, and its batch is not known to be 1");

    size_t count = node->input_count - 1, output_count = node->output_count;
    mt_value_id *inputs = mt_arena_copy(up->arena, node->inputs + 1, count, sizeof *inputs);
    mt_attr batch_axis = mt_attr_ints(mt_edit_arena(up->edit), "axes", 1, (const int64_t[]){0});
    for (size_t i = 0; i < count; i++)
        inputs[i] = mt_upgrade_before(up, "Squeeze", MT_IDS(inputs[i]), MT_ATTRS(batch_axis));
    mt_edit_set_inputs(up->edit, up->node, (mt_ids){inputs, count});
    for (size_t slot = output_count; slot-- > 0;)
        if (mt_upgrade_subject(up)->outputs[slot])
            mt_upgrade_after(up, slot, "Unsqueeze", MT_NONE, MT_ATTRS(batch_axis));

    const mt_attr *old = mt_node_attr(mt_upgrade_subject(up), "directions");
    if (old && old->kind == MT_ATTR_INTS)
        mt_edit_set_attr(
            up->edit, up->node,
            mt_attr_ints(mt_edit_arena(up->edit), "scan_input_directions", old->count, old->ints));
    mt_upgrade_drop_attr(up, "directions");
    return MT_OK;
}

/* The mask had the type of the data, and is now bool. */
static mt_status dropout_10(mt_upgrade *up, mt_error *err)
{
    const mt_value *mask = mt_node_output(up->graph, mt_upgrade_subject(up), 1);
    mt_dtype dtype = mt_type_dtype(mt_upgrade_input_type(up, 0));
    if (!mask)
        return MT_OK;
    if (!mt_value_is_used(mask))
        mt_edit_declare(up->edit, mask->id, NULL);
    else if (dtype == MT_UNKNOWN)
        return mt_fail(err, MT_ERR_MODEL, "its mask must be cast to the type of its input, which is unknown");
    else
        mt_upgrade_after(up, 1, "Cast", MT_NONE, MT_ATTRS(mt_attr_int("to", dtype)));
    return MT_OK;
}

static mt_status scatter_11(mt_upgrade *up, mt_error *err)
{
    (void)err;
    mt_edit_set_op(up->edit, up->node, "", "ScatterElements");
    return MT_OK;
}

static mt_status split_18(mt_upgrade *up, mt_error *err)
{
    (void)err;
    const mt_node *node = mt_upgrade_subject(up);
    mt_value_id input = node->inputs[0];
    if (mt_node_input(up->graph, node, 1))
        return MT_OK;
    mt_upgrade_set_int(up, "num_outputs", node->output_count);
    mt_edit_set_inputs(up->edit, up->node, MT_IDS(input));
    return MT_OK;
}

static mt_status cast_24(mt_upgrade *up, mt_error *err)
{
    (void)err;
    const mt_node *node = mt_upgrade_subject(up);
    mt_dtype to = mt_value_dtype(mt_node_output(up->graph, node, 0));
    if ((to == MT_E4M3FNUZ || to == MT_E5M2FNUZ) && mt_node_int(node, "saturate", 1))
        add_caveat(up, "from opset 24 on, a saturating Cast to a FNUZ type turns inf into the largest value, "
                       "where it gave NaN");
    return MT_OK;
}

static mt_status hamming_29(mt_upgrade *up, mt_error *err)
{
    (void)err;
    mt_edit_set_attr(up->edit, up->node, mt_attr_float("alpha", MT_OLD_HAMMING_ALPHA));
    mt_edit_set_attr(up->edit, up->node, mt_attr_float("beta", MT_OLD_HAMMING_BETA));
    return MT_OK;
}

/* The input and the scale now have one type. */
static mt_status quantize_19(mt_upgrade *up, mt_error *err)
{
    (void)err;
    if (mt_type_dtype(mt_upgrade_input_type(up, 0)) == MT_I32)
        mt_edit_set_input(up->edit, up->node, 0,
                          mt_upgrade_before(up, "Cast", MT_IDS(mt_upgrade_subject(up)->inputs[0]),
                                            MT_ATTRS(mt_attr_int("to", MT_F32))));
    return MT_OK;
}

const mt_upgrade_row mt_upgrades[] = {
    {7, "Add Sub Mul Div Pow And Or Xor Equal Greater Less Gemm", {"broadcast", "axis"}, broadcast_7},
    {7, "PRelu", {NULL}, prelu_7},
    {7, "BatchNormalization Dropout", {"is_test"}, drop_named_attr},
    {7, "RNN GRU LSTM", {"output_sequence"}, drop_named_attr},
    {9, "Scan", {"directions"}, scan_9},
    {10, "Dropout", {NULL}, dropout_10},
    {10, "Slice", {"starts", "ends", "axes"}, slice_10},
    {10, "TopK", {"k"}, top_k_10},
    {11, "Clip", {"min", "max"}, clip_11},
    {11, "Pad", {"pads", "value", "mode"}, pad_11},
    {11, "Scatter", {NULL}, scatter_11},
    {12, "Dropout", {"ratio"}, dropout_12},
    {13, "ReduceSum Squeeze Unsqueeze", {"axes"}, list_to_input},
    {13, "Split", {"split"}, list_to_input},
    {18,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare",
     {"axes"},
     list_to_input},
    {18, "Split", {NULL}, split_18},
    {19, "QuantizeLinear", {0}, quantize_19},
    {20, "DFT", {"axis"}, dft_20},
    {24, "Cast CastLike", {NULL}, cast_24},
    {29, "HammingWindow", {NULL}, hamming_29},
    {0},
};
