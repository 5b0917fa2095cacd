/* The experimental operators of early ONNX, which old exporters wrote and runtimes know only below opset 10.
 * Each becomes standard operators. */
#include "core/graph/query.h"
#include "passes/rewrites/tidy/upgrade.h"

/* The attribute as a weight of the input's type; it leaves the node. */
static mt_status take_number(mt_upgrade *up, const char *name, double fallback, mt_value_id *out,
                             mt_error *err)
{
    double number = mt_node_float(mt_upgrade_subject(up), name, fallback);
    mt_upgrade_drop_attr(up, name);
    return mt_upgrade_like_input(up, name, mt_tensor_scalar(mt_edit_arena(up->edit), MT_F32, number), out,
                                 err);
}

static void become(mt_upgrade *up, const char *op, mt_value_id left, mt_value_id right)
{
    mt_edit_set_op(up->edit, up->node, "", op);
    mt_edit_set_inputs(up->edit, up->node, MT_IDS(left, right));
}

static mt_value_id input_times(mt_upgrade *up, mt_value_id factor)
{
    return mt_upgrade_before(up, "Mul", MT_IDS(mt_upgrade_subject(up)->inputs[0], factor), MT_NO_ATTRS);
}

static mt_status scale(mt_upgrade *up, mt_error *err)
{
    mt_value_id factor;
    MT_TRY(take_number(up, "scale", 1, &factor, err));
    become(up, "Mul", mt_upgrade_subject(up)->inputs[0], factor);
    return MT_OK;
}

/* alpha * x + beta */
static mt_status affine(mt_upgrade *up, mt_error *err)
{
    mt_value_id alpha, beta;
    MT_TRY(take_number(up, "alpha", 1, &alpha, err));
    MT_TRY(take_number(up, "beta", 0, &beta, err));
    become(up, "Add", input_times(up, alpha), beta);
    return MT_OK;
}

/* alpha * f(beta * x) */
static mt_status scaled_activation(mt_upgrade *up, mt_error *err)
{
    const char *op = mt_node_is(mt_upgrade_subject(up), "ScaledTanh") ? "Tanh" : "Softplus";
    mt_value_id alpha, beta;
    MT_TRY(take_number(up, "alpha", 1, &alpha, err));
    MT_TRY(take_number(up, "beta", 1, &beta, err));
    mt_value_id inner = input_times(up, beta);
    become(up, "Mul", mt_upgrade_before(up, op, MT_IDS(inner), MT_NO_ATTRS), alpha);
    return MT_OK;
}

/* scale * x + bias, with a bias for each channel of an NCHW image */
static mt_status image_scaler(mt_upgrade *up, mt_error *err)
{
    const mt_attr *list = mt_node_attr(mt_upgrade_subject(up), "bias");
    if (!list || list->kind != MT_ATTR_FLOATS || !list->count)
        return scale(up, err);
    const mt_tensor *tensor = mt_tensor_from(mt_edit_arena(up->edit), MT_F32, 3,
                                             (const int64_t[]){list->count, 1, 1}, MT_F32, list->floats);
    mt_value_id factor, bias;
    MT_TRY(take_number(up, "scale", 1, &factor, err));
    MT_TRY(mt_upgrade_like_input(up, "bias", tensor, &bias, err));
    mt_upgrade_drop_attr(up, "bias");
    become(up, "Add", input_times(up, factor), bias);
    return MT_OK;
}

static mt_status dynamic_slice(mt_upgrade *up, mt_error *err)
{
    (void)err;
    mt_edit_set_op(up->edit, up->node, "", "Slice");
    return MT_OK;
}

static bool holds_sizes(const mt_attr *attr, uint32_t count)
{
    if (!attr || attr->kind != MT_ATTR_INTS || attr->count != count)
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (attr->ints[i] < 0 || attr->ints[i] > INT32_MAX)
            return false;
    return true;
}

/* `border` is left, top, right, bottom. `scale`, if given, is the height and width, in place of the last two.
 */
static mt_status crop(mt_upgrade *up, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    const mt_attr *border = mt_node_attr(node, "border"), *size = mt_node_attr(node, "scale");
    if (!holds_sizes(border, 4) || (size && !holds_sizes(size, 2)))
        return mt_fail(err, MT_ERR_MODEL, "it needs four sizes as 'border', and two or none as 'scale'");
    int64_t starts[] = {border->ints[1], border->ints[0]}, ends[] = {-border->ints[3], -border->ints[2]};
    for (size_t i = 0; i < 2; i++) {
        if (size)
            ends[i] = starts[i] + size->ints[i];
        else if (ends[i] == 0)
            ends[i] = INT64_MAX;
    }
    mt_edit_set_input(up->edit, up->node, 1, mt_upgrade_ints(up, "starts", 2, starts));
    mt_edit_set_input(up->edit, up->node, 2, mt_upgrade_ints(up, "ends", 2, ends));
    mt_edit_set_input(up->edit, up->node, 3, mt_upgrade_ints(up, "axes", 2, (const int64_t[]){2, 3}));
    mt_upgrade_drop_attr(up, "border");
    mt_upgrade_drop_attr(up, "scale");
    return dynamic_slice(up, err);
}

/* The standard one, from opset 9 on, takes axes. */
static mt_status mean_variance(mt_upgrade *up, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    if (!mt_node_int(node, "normalize_variance", 1))
        return mt_fail(err, MT_ERR_MODEL, "opset 9 dropped normalize_variance=0");
    if (mt_node_int(node, "across_channels", 0))
        mt_edit_set_attr(up->edit, up->node,
                         mt_attr_ints(mt_edit_arena(up->edit), "axes", 4, (const int64_t[]){0, 1, 2, 3}));
    mt_upgrade_drop_attr(up, "across_channels");
    mt_upgrade_drop_attr(up, "normalize_variance");
    return MT_OK;
}

const mt_upgrade_row mt_legacy_upgrades[] = {
    {9, "MeanVarianceNormalization", {"across_channels", "normalize_variance"}, mean_variance},
    {10, "Affine", {"alpha", "beta"}, affine},
    {10, "Crop", {"border", "scale"}, crop},
    {10, "DynamicSlice", {NULL}, dynamic_slice},
    {10, "ImageScaler", {"scale", "bias"}, image_scaler},
    {10, "ParametricSoftplus ScaledTanh", {"alpha", "beta"}, scaled_activation},
    {10, "Scale", {"scale"}, scale},
    {0},
};
