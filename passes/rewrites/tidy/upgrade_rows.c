/* Every change of signature or meaning in the default domain since opset 6. Changes that only add types, or
 * attributes and inputs whose defaults keep the old behaviour, need no row. */
#include "core/graph/build.h"
#include "core/graph/query.h"
#include "passes/rewrites/tidy/upgrade.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

static void drop_attr(mt_upgrade *up, const char *name)
{
    mt_edit_remove_attr(up->edit, up->node, name);
}

static void set_int(mt_upgrade *up, const char *name, int64_t value)
{
    mt_edit_set_attr(up->edit, up->node, mt_attr_int(name, value));
}

static void set_string(mt_upgrade *up, const char *name, const char *value)
{
    mt_edit_set_attr(up->edit, up->node, mt_attr_string(mt_edit_arena(up->edit), name, value));
}

static bool has_string(const mt_upgrade *up, const char *name, const char *fallback, const char *value)
{
    return strcmp(mt_node_string(mt_upgrade_subject(up), name, fallback), value) == 0;
}

static int64_t known_size(const mt_type *type, int32_t axis)
{
    return axis < mt_type_rank(type) && type->dims[axis].size >= 0 ? type->dims[axis].size : -1;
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
    drop_attr(up, name);
    return MT_OK;
}

/* It is left out where it says what the new default does. */
static mt_status move_float(mt_upgrade *up, const char *name, size_t slot, double value, bool is_default,
                            mt_error *err)
{
    drop_attr(up, name);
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
    drop_attr(up, "k");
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
    return move_float(up, "value", 2, value, value == 0 || !has_string(up, "mode", "constant", "constant"),
                      err);
}

static mt_status dropout_12(mt_upgrade *up, mt_error *err)
{
    (void)err;
    double ratio = mt_node_float(mt_upgrade_subject(up), "ratio", 0.5);
    if (ratio != 0.5)
        mt_edit_set_input(
            up->edit, up->node, 1,
            mt_upgrade_weight(up, "ratio", mt_tensor_scalar(mt_edit_arena(up->edit), MT_F32, ratio)));
    drop_attr(up, "ratio");
    return MT_OK;
}

/* The default changed too, from 1 to -2. */
static mt_status dft_20(mt_upgrade *up, mt_error *err)
{
    (void)err;
    int64_t axis = mt_node_int(mt_upgrade_subject(up), "axis", 1);
    const mt_tensor *scalar = mt_tensor_from(mt_edit_arena(up->edit), MT_I64, 0, NULL, MT_I64, &axis);
    mt_edit_set_input(up->edit, up->node, 2, mt_upgrade_weight(up, "axis", scalar));
    drop_attr(up, "axis");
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
    drop_attr(up, "broadcast");
    drop_attr(up, "axis");
    return MT_OK;
}

/* A list of slopes was one for each channel. */
static mt_status prelu_7(mt_upgrade *up, mt_error *err)
{
    const mt_type *slope = mt_upgrade_input_type(up, 1);
    return mt_type_rank(slope) > 1 || known_size(slope, 0) == 1 ? MT_OK : align_at(up, 1, err);
}

/* Runtimes never read is_test: they infer, unless a BatchNormalization gives its statistics. */
static mt_status drop_named_attr(mt_upgrade *up, mt_error *err)
{
    (void)err;
    drop_attr(up, up->row->attrs[0]);
    return MT_OK;
}

/* ---- Normalisation */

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
    drop_attr(up, "spatial");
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

/* Training was implied by further outputs, and is now an attribute that asks for exactly three. */
static mt_status batch_norm_14(mt_upgrade *up, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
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
    set_int(up, "training_mode", 1);
    return MT_OK;
}

static mt_value_id channels_per_group(mt_upgrade *up, int64_t groups)
{
    int64_t channels = known_size(mt_upgrade_input_type(up, 0), 1);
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
    mt_value_id group_size = channels_per_group(up, groups);
    for (size_t slot = 1; slot <= 2; slot++) {
        mt_value_id column = reshaped(up, mt_upgrade_subject(up)->inputs[slot], 2, (const int64_t[]){-1, 1});
        mt_value_id repeated = mt_upgrade_before(up, "Expand", MT_IDS(column, group_size), MT_NO_ATTRS);
        mt_edit_set_input(up->edit, up->node, slot, reshaped(up, repeated, 1, (const int64_t[]){-1}));
    }
    if (mt_type_dtype(mt_upgrade_input_type(up, 0)) == MT_F64)
        set_int(up, "stash_type", MT_F64);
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
        while (known_size(type, next) == 1)
            next++;
        is_single = next == rank;
    }
    if (!is_single)
        mt_upgrade_flatten(up, axis);
    set_int(up, "axis", is_single ? axis : -1);
    return MT_OK;
}

/* ---- Resizing */

static mt_status upsample_9(mt_upgrade *up, mt_error *err)
{
    const mt_attr *attr = mt_node_attr(mt_upgrade_subject(up), "scales");
    if (!attr || attr->kind != MT_ATTR_FLOATS)
        return mt_fail(err, MT_ERR_MODEL, "it needs a list of floats as 'scales'");
    const mt_tensor *scales = mt_tensor_from(mt_edit_arena(up->edit), MT_F32, 1,
                                             (const int64_t[]){attr->count}, MT_F32, attr->floats);
    mt_edit_set_input(up->edit, up->node, 1, mt_upgrade_weight(up, "scales", scales));
    drop_attr(up, "scales");
    return MT_OK;
}

static mt_status upsample_10(mt_upgrade *up, mt_error *err)
{
    (void)err;
    if (has_string(up, "mode", "nearest", "bilinear"))
        set_string(up, "mode", "linear");
    mt_edit_set_op(up->edit, up->node, "", "Resize");
    return MT_OK;
}

typedef struct {
    bool grows, shrinks;
} directions;

/* What a Resize may do along some axis. */
static directions resize_directions(const mt_upgrade *up, const mt_value *scales)
{
    enum { MAX_RANK = 64 };
    if (strcmp(up->first_op, "Upsample") == 0)
        return (directions){.grows = true};
    const mt_tensor *tensor = mt_value_constant(up->graph, scales);
    if (!tensor || tensor->count > MAX_RANK)
        return (directions){.grows = true, .shrinks = true};
    directions found = {0};
    for (uint64_t i = 0; i < tensor->count; i++) {
        found.grows |= mt_tensor_at(tensor, i) > 1;
        found.shrinks |= mt_tensor_at(tensor, i) < 1;
    }
    return found;
}

/* Coordinates were asymmetric. The nearest one was rounded up along an axis that shrinks and down along one
 * that grows; as one node now rounds one way, doing both takes two. */
static mt_status resize_11(mt_upgrade *up, mt_error *err)
{
    const mt_value *given = mt_node_input(up->graph, mt_upgrade_subject(up), 1);
    if (!given)
        return mt_fail(err, MT_ERR_MODEL, "it has no scales");
    mt_arena *arena = mt_edit_arena(up->edit);
    directions may = resize_directions(up, given);
    mt_value_id input = mt_upgrade_subject(up)->inputs[0], scales = given->id, roi = MT_NONE;
    if (up->target < 13)
        roi = mt_upgrade_weight(up, "roi",
                                mt_tensor_from(arena, MT_F32, 1, (const int64_t[]){0}, MT_F32, &(float){0}));
    mt_attr asymmetric = mt_attr_string(arena, "coordinate_transformation_mode", "asymmetric");
    bool is_nearest = has_string(up, "mode", "nearest", "nearest");
    if (is_nearest && may.grows && may.shrinks) {
        mt_value_id one = mt_upgrade_weight(up, "one", mt_tensor_scalar(arena, MT_F32, 1));
        mt_value_id down = mt_upgrade_before(up, "Min", MT_IDS(scales, one), MT_NO_ATTRS);
        scales = mt_upgrade_before(up, "Max", MT_IDS(scales, one), MT_NO_ATTRS);
        input = mt_upgrade_before(up, "Resize", MT_IDS(input, roi, down),
                                  MT_ATTRS(asymmetric, mt_attr_string(arena, "nearest_mode", "ceil")));
    }
    mt_edit_set_inputs(up->edit, up->node, MT_IDS(input, roi, scales));
    mt_edit_set_attr(up->edit, up->node, asymmetric);
    if (is_nearest)
        set_string(up, "nearest_mode", may.shrinks && !may.grows ? "ceil" : "floor");
    return MT_OK;
}

/* An empty tensor stood for an input that is left out, and tf_half_pixel_for_nn is gone: its coordinate is
 * half_pixel's plus a half, so flooring it is rounding the other with ties going up. */
static mt_status resize_13(mt_upgrade *up, mt_error *err)
{
    if (has_string(up, "coordinate_transformation_mode", "", "tf_half_pixel_for_nn")) {
        if (!has_string(up, "mode", "nearest", "nearest") || !has_string(up, "nearest_mode", "", "floor"))
            return mt_fail(err, MT_ERR_MODEL,
                           "opset 13 dropped tf_half_pixel_for_nn, which has an equal only for the nearest "
                           "pixel with nearest_mode=floor");
        set_string(up, "coordinate_transformation_mode", "half_pixel");
        set_string(up, "nearest_mode", "round_prefer_ceil");
    }
    for (size_t slot = 1; slot <= 2; slot++)
        if (known_size(mt_upgrade_input_type(up, slot), 0) == 0)
            mt_upgrade_set_input(up, slot, MT_NONE);
    return MT_OK;
}

static mt_status roi_align_16(mt_upgrade *up, mt_error *err)
{
    (void)err;
    set_string(up, "coordinate_transformation_mode", "output_half_pixel");
    return MT_OK;
}

static mt_status grid_sample_20(mt_upgrade *up, mt_error *err)
{
    (void)err;
    if (has_string(up, "mode", "", "bilinear"))
        set_string(up, "mode", "linear");
    else if (has_string(up, "mode", "", "bicubic"))
        set_string(up, "mode", "cubic");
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
        is_single |= known_size(mt_upgrade_input_type(up, slot), 0) == 1;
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
    drop_attr(up, "directions");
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
    set_int(up, "num_outputs", node->output_count);
    mt_edit_set_inputs(up->edit, up->node, MT_IDS(input));
    return MT_OK;
}

static mt_status cast_24(mt_upgrade *up, mt_error *err)
{
    (void)err;
    const mt_node *node = mt_upgrade_subject(up);
    mt_dtype to = mt_value_dtype(mt_node_output(up->graph, node, 0));
    if ((to == MT_E4M3FNUZ || to == MT_E5M2FNUZ) && mt_node_int(node, "saturate", 1))
        up->caveat = "from opset 24 on, a saturating Cast to a FNUZ type turns inf into the largest value, "
                     "where it gave NaN";
    return MT_OK;
}

const mt_upgrade_row mt_upgrades[] = {
    {7, "Add Sub Mul Div Pow And Or Xor Equal Greater Less Gemm", {"broadcast", "axis"}, broadcast_7},
    {7, "PRelu", {NULL}, prelu_7},
    {7, "BatchNormalization Dropout", {"is_test"}, drop_named_attr},
    {7, "RNN GRU LSTM", {"output_sequence"}, drop_named_attr},
    {9, "BatchNormalization", {"spatial"}, batch_norm_9},
    {9, "Scan", {"directions"}, scan_9},
    {9, "Upsample", {"scales"}, upsample_9},
    {10, "Dropout", {NULL}, dropout_10},
    {10, "Slice", {"starts", "ends", "axes"}, slice_10},
    {10, "TopK", {"k"}, top_k_10},
    {10, "Upsample", {"mode"}, upsample_10},
    {11, "Clip", {"min", "max"}, clip_11},
    {11, "Pad", {"pads", "value", "mode"}, pad_11},
    {11, "Resize", {"mode"}, resize_11},
    {11, "Scatter", {NULL}, scatter_11},
    {12, "Dropout", {"ratio"}, dropout_12},
    {13, "MeanVarianceNormalization", {NULL}, mean_variance_13},
    {13, "ReduceSum Squeeze Unsqueeze", {"axes"}, list_to_input},
    {13, "Resize", {"coordinate_transformation_mode"}, resize_13},
    {13, "Softmax LogSoftmax Hardmax", {"axis"}, softmax_13},
    {13, "Split", {"split"}, list_to_input},
    {14, "BatchNormalization", {NULL}, batch_norm_14},
    {16, "RoiAlign", {NULL}, roi_align_16},
    {18,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare",
     {"axes"},
     list_to_input},
    {18, "Split", {NULL}, split_18},
    {20, "DFT", {"axis"}, dft_20},
    {20, "GridSample", {"mode"}, grid_sample_20},
    {21, "GroupNormalization", {"num_groups"}, group_norm_21},
    {24, "Cast CastLike", {NULL}, cast_24},
    {0},
};
