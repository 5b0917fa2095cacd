/* The changes to the normalisations and to Softmax. */
#include "core/graph/query.h"
#include "core/infer/verify.h"
#include "passes/rewrites/tidy/upgrade.h"

static mt_value_id reshaped(mt_upgrade *up, mt_value_id value, size_t rank, const int64_t *dims)
{
    mt_value_id shape = mt_upgrade_ints(up, "shape", rank, dims);
    return mt_upgrade_before(up, "Reshape", MT_IDS(value, shape), MT_NO_ATTRS);
}

static size_t given_outputs(const mt_node *node)
{
    size_t count = node->output_count;
    while (count && !node->outputs[count - 1])
        count--;
    return count;
}

/* With spatial=0 each element of a sample had statistics of its own: as a matrix, each is a channel. */
static mt_status batch_norm_9(mt_upgrade *up, mt_error *err)
{
    bool spatial = mt_node_int(mt_upgrade_subject(up), "spatial", 1) != 0;
    mt_upgrade_drop_attr(up, "spatial");
    if (spatial)
        return MT_OK;
    if (given_outputs(mt_upgrade_subject(up)) > 1)
        return mt_fail(err, MT_ERR_MODEL, "it trains with spatial=0, which opset 9 dropped");
    for (size_t slot = 1; slot < 5; slot++) {
        const mt_value *input = mt_node_input(up->graph, mt_upgrade_subject(up), slot);
        if (!input)
            return mt_fail(err, MT_ERR_MODEL, "it has no input %zu", slot);
        mt_edit_set_input(up->edit, up->node, slot, reshaped(up, input->id, 1, (const int64_t[]){-1}));
    }
    mt_upgrade_flatten(up, 1);
    return MT_OK;
}

/* Keeps the first `count` outputs. The others must be unused. */
static void trim_outputs(mt_upgrade *up, size_t count)
{
    const mt_node *node = mt_upgrade_subject(up);
    size_t old_count = node->output_count;
    const mt_value_id *outputs = mt_arena_copy(up->arena, node->outputs, old_count, sizeof *outputs);
    if (old_count <= count)
        return;
    mt_edit_set_outputs(up->edit, up->node, (mt_ids){outputs, count});
    for (size_t i = count; i < old_count; i++)
        if (outputs[i])
            mt_edit_remove_value(up->edit, outputs[i]);
}

/* Training was implied by further outputs, and is now an attribute that asks for exactly three. The channels
 * are now checked on loading, before an optimiser can fold the node away. */
static mt_status batch_norm_14(mt_upgrade *up, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    const char *misfit = mt_shape_error_of(up->graph, node);
    for (size_t slot = 1; slot < node->input_count; slot++)
        if (mt_type_rank(mt_upgrade_input_type(up, slot)) > 1)
            misfit = "parameters that are not vectors";
    if (misfit)
        return mt_fail(err, MT_ERR_MODEL, "it gets %s, and from opset 14 on such a model does not load",
                       misfit);
    if (given_outputs(node) == 1) {
        trim_outputs(up, 1);
        return MT_OK;
    }
    for (size_t slot = 3; slot < node->output_count; slot++) {
        const mt_value *saved = mt_node_output(up->graph, node, slot);
        if (saved && mt_value_is_used(saved))
            return mt_fail(err, MT_ERR_MODEL,
                           "'%s' is used, and opset 14 dropped the saved mean and variance", saved->name);
    }
    mt_scope_id scope = node->scope;
    trim_outputs(up, 3);
    for (size_t slot = 1; slot < 3; slot++)
        if (!mt_node_output(up->graph, mt_upgrade_subject(up), slot))
            mt_edit_set_output(up->edit, up->node, slot, mt_edit_add_value(up->edit, scope, "running", NULL));
    mt_upgrade_set_int(up, "training_mode", 1);
    return MT_OK;
}

static void cast_input(mt_upgrade *up, size_t slot, mt_dtype to)
{
    const mt_value *input = mt_node_input(up->graph, mt_upgrade_subject(up), slot);
    if (input)
        mt_edit_set_input(up->edit, up->node, slot,
                          mt_upgrade_before(up, "Cast", MT_IDS(input->id), MT_ATTRS(mt_attr_int("to", to))));
}

/* ONNX Runtime's own took data of one type, and gave its result that of the scale. The standard's has one. */
static mt_status layer_norm_17(mt_upgrade *up, mt_error *err)
{
    (void)err;
    mt_dtype data = mt_type_dtype(mt_upgrade_input_type(up, 0)),
             scale = mt_type_dtype(mt_upgrade_input_type(up, 1));
    if (!data || !scale || data == scale)
        return MT_OK;
    mt_dtype wide = data == MT_F64 || scale == MT_F64 ? MT_F64 : MT_F32;
    for (size_t slot = 0; slot < 3; slot++)
        if ((slot ? scale : data) != wide)
            cast_input(up, slot, wide);
    if (scale != wide)
        mt_upgrade_after(up, 0, "Cast", MT_NONE, MT_ATTRS(mt_attr_int("to", scale)));
    return MT_OK;
}

static mt_value_id channels_per_group(mt_upgrade *up, int64_t channels, int64_t groups)
{
    if (channels >= 0)
        return mt_upgrade_ints(up, "group_size", 1, (const int64_t[]){channels / groups});
    mt_value_id input = mt_upgrade_subject(up)->inputs[0];
    mt_value_id count = mt_upgrade_before(up, "Shape", MT_IDS(input),
                                          MT_ATTRS(mt_attr_int("start", 1), mt_attr_int("end", 2)));
    mt_value_id divisor = mt_upgrade_ints(up, "groups", 1, &groups);
    return mt_upgrade_before(up, "Div", MT_IDS(count, divisor), MT_NO_ATTRS);
}

/* Scale and bias were one for each group, and are now one for each channel. */
static mt_status group_norm_21(mt_upgrade *up, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    int64_t groups = mt_node_int(node, "num_groups", 0);
    if (groups <= 0 || !mt_node_input(up->graph, node, 1) || !mt_node_input(up->graph, node, 2))
        return mt_fail(err, MT_ERR_MODEL, "it needs a scale, a bias and a positive 'num_groups'");
    int64_t channels = mt_known_size(mt_upgrade_input_type(up, 0), 1);
    if (channels > 0 && channels % groups)
        return mt_fail(err, MT_ERR_MODEL, "its 'num_groups' does not divide its channels");
    mt_value_id group_size = channels_per_group(up, channels, groups);
    for (size_t slot = 1; slot <= 2; slot++) {
        int64_t size = mt_known_size(mt_upgrade_input_type(up, slot), 0);
        if (size > groups) /* many exporters always wrote that */
            continue;
        mt_value_id each = mt_upgrade_subject(up)->inputs[slot];
        if (size == 1 && groups > 1) /* it was broadcast */
            each = mt_upgrade_before(up, "Expand", MT_IDS(each, mt_upgrade_ints(up, "groups", 1, &groups)),
                                     MT_NO_ATTRS);
        mt_value_id column = reshaped(up, each, 2, (const int64_t[]){-1, 1});
        mt_value_id repeated = mt_upgrade_before(up, "Expand", MT_IDS(column, group_size), MT_NO_ATTRS);
        mt_edit_set_input(up->edit, up->node, slot, reshaped(up, repeated, 1, (const int64_t[]){-1}));
    }
    if (mt_type_dtype(mt_upgrade_input_type(up, 0)) == MT_F64)
        mt_upgrade_set_int(up, "stash_type", MT_F64);
    return MT_OK;
}

/* The default is unchanged, but from opset 13 on onnx's own shape inference fails without the attribute. */
static mt_status mean_variance_13(mt_upgrade *up, mt_error *err)
{
    (void)err;
    if (!mt_node_attr(mt_upgrade_subject(up), "axes"))
        mt_edit_set_attr(up->edit, up->node,
                         mt_attr_ints(mt_edit_arena(up->edit), "axes", 3, (const int64_t[]){0, 2, 3}));
    return MT_OK;
}

/* They worked on all the axes from `axis` on, by default 1, and now work on one, by default the last. */
static mt_status softmax_13(mt_upgrade *up, mt_error *err)
{
    (void)err;
    const mt_type *type = mt_upgrade_input_type(up, 0);
    int32_t rank = mt_type_rank(type);
    int64_t axis = mt_node_int(mt_upgrade_subject(up), "axis", 1);
    bool is_single = axis == -1;
    if (rank > 0 && axis >= -rank && axis < rank) {
        int32_t next = (int32_t)(axis < 0 ? axis + rank : axis) + 1;
        while (mt_known_size(type, next) == 1)
            next++;
        is_single = next == rank;
    }
    if (!is_single)
        mt_upgrade_flatten(up, axis);
    mt_upgrade_set_int(up, "axis", is_single ? axis : -1);
    return MT_OK;
}

const mt_upgrade_row mt_normalize_upgrades[] = {
    {9, "BatchNormalization", {"spatial"}, batch_norm_9},
    {13, "MeanVarianceNormalization", {NULL}, mean_variance_13},
    {13, "Softmax LogSoftmax Hardmax", {"axis"}, softmax_13},
    {14, "BatchNormalization", {NULL}, batch_norm_14},
    {17, "LayerNormalization", {NULL}, layer_norm_17},
    {21, "GroupNormalization", {"num_groups"}, group_norm_21},
    {0},
};
