/* The changes to the operators that resample an image. */
#include "core/graph/query.h"
#include "passes/rewrites/tidy/upgrade.h"

#include <string.h>

static mt_status upsample_9(mt_upgrade *up, mt_error *err)
{
    const mt_attr *attr = mt_node_attr(mt_upgrade_subject(up), "scales");
    if (!attr || attr->kind != MT_ATTR_FLOATS)
        return mt_fail(err, MT_ERR_MODEL, "it needs a list of floats as 'scales'");
    const mt_tensor *scales = mt_tensor_from(mt_edit_arena(up->edit), MT_F32, 1,
                                             (const int64_t[]){attr->count}, MT_F32, attr->floats);
    mt_edit_set_input(up->edit, up->node, 1, mt_upgrade_weight(up, "scales", scales));
    mt_upgrade_drop_attr(up, "scales");
    return MT_OK;
}

static mt_status upsample_10(mt_upgrade *up, mt_error *err)
{
    (void)err;
    if (mt_upgrade_has_string(up, "mode", "nearest", "bilinear"))
        mt_upgrade_set_string(up, "mode", "linear");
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
    bool is_nearest = mt_upgrade_has_string(up, "mode", "nearest", "nearest");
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
        mt_upgrade_set_string(up, "nearest_mode", may.shrinks && !may.grows ? "ceil" : "floor");
    return MT_OK;
}

/* An empty tensor stood for an input that is left out, and tf_half_pixel_for_nn is gone: its coordinate is
 * half_pixel's plus a half, so flooring it is rounding the other with ties going up. */
static mt_status resize_13(mt_upgrade *up, mt_error *err)
{
    if (mt_upgrade_has_string(up, "coordinate_transformation_mode", "", "tf_half_pixel_for_nn")) {
        if (!mt_upgrade_has_string(up, "mode", "nearest", "nearest") ||
            !mt_upgrade_has_string(up, "nearest_mode", "", "floor"))
            return mt_fail(err, MT_ERR_MODEL,
                           "opset 13 dropped tf_half_pixel_for_nn, which has an equal only for the nearest "
                           "pixel with nearest_mode=floor");
        mt_upgrade_set_string(up, "coordinate_transformation_mode", "half_pixel");
        mt_upgrade_set_string(up, "nearest_mode", "round_prefer_ceil");
    }
    for (size_t slot = 1; slot <= 2; slot++)
        if (mt_known_size(mt_upgrade_input_type(up, slot), 0) == 0)
            mt_upgrade_set_input(up, slot, MT_NONE);
    return MT_OK;
}

static mt_status roi_align_16(mt_upgrade *up, mt_error *err)
{
    (void)err;
    mt_upgrade_set_string(up, "coordinate_transformation_mode", "output_half_pixel");
    return MT_OK;
}

static mt_status grid_sample_20(mt_upgrade *up, mt_error *err)
{
    (void)err;
    if (mt_upgrade_has_string(up, "mode", "", "bilinear"))
        mt_upgrade_set_string(up, "mode", "linear");
    else if (mt_upgrade_has_string(up, "mode", "", "bicubic"))
        mt_upgrade_set_string(up, "mode", "cubic");
    return MT_OK;
}

const mt_upgrade_row mt_resize_upgrades[] = {
    {9, "Upsample", {"scales"}, upsample_9},
    {10, "Upsample", {"mode"}, upsample_10},
    {11, "Resize", {"mode"}, resize_11},
    {13, "Resize", {"coordinate_transformation_mode"}, resize_13},
    {16, "RoiAlign", {NULL}, roi_align_16},
    {20, "GridSample", {"mode"}, grid_sample_20},
    {0},
};
