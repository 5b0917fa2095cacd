#include "passes/rewrites/tidy/upgrade.h"

#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "core/ops/traits.h"

#include <assert.h>
#include <string.h>

const mt_node *mt_upgrade_subject(const mt_upgrade *up)
{
    return mt_graph_node(up->graph, up->node);
}

const mt_type *mt_upgrade_input_type(const mt_upgrade *up, size_t slot)
{
    const mt_value *input = mt_node_input(up->graph, mt_upgrade_subject(up), slot);
    return input ? input->type : NULL;
}

void mt_upgrade_drop_attr(mt_upgrade *up, const char *name)
{
    mt_edit_remove_attr(up->edit, up->node, name);
}

void mt_upgrade_set_int(mt_upgrade *up, const char *name, int64_t value)
{
    mt_edit_set_attr(up->edit, up->node, mt_attr_int(name, value));
}

void mt_upgrade_set_string(mt_upgrade *up, const char *name, const char *value)
{
    mt_edit_set_attr(up->edit, up->node, mt_attr_string(mt_edit_arena(up->edit), name, value));
}

bool mt_upgrade_has_string(const mt_upgrade *up, const char *name, const char *fallback, const char *value)
{
    return strcmp(mt_node_string(mt_upgrade_subject(up), name, fallback), value) == 0;
}

int64_t mt_known_size(const mt_type *type, int32_t axis)
{
    return axis < mt_type_rank(type) && type->dims[axis].size >= 0 ? type->dims[axis].size : -1;
}

static mt_status apply_row(mt_upgrade *up, const mt_upgrade_row *row, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    for (size_t i = 0; i < MT_COUNT(row->attrs) && row->attrs[i]; i++) {
        const mt_attr *attr = mt_node_attr(node, row->attrs[i]);
        if (attr && attr->ref)
            return mt_fail(err, MT_ERR_MODEL, "its '%s' depends on the call", attr->name);
    }
    if (!mt_node_output(up->graph, node, 0))
        return mt_fail(err, MT_ERR_MODEL, "it has no output");
    if (!mt_node_input(up->graph, node, 0) && !mt_node_has(node, MT_CONTROLS | MT_RANDOM))
        return mt_fail(err, MT_ERR_MODEL, "it has no input");
    up->row = row;
    return row->apply(up, err);
}

static bool is_defined(const mt_node *node, int64_t opset)
{
    const mt_op *op = mt_op_find("", node->op, opset);
    return op && !op->removed;
}

mt_status mt_upgrade_node(mt_upgrade *up, int64_t from, mt_error *err)
{
    const mt_node *node = mt_upgrade_subject(up);
    up->first_op = node->op;
    for (const mt_upgrade_row *row = mt_legacy_upgrades; row->ops; row++) {
        if (row->version > up->target || !mt_node_is_any(node, row->ops) ||
            (from >= row->version && is_defined(node, from)))
            continue;
        MT_TRY(apply_row(up, row, err));
        from = row->version;
        break;
    }
    static const mt_upgrade_row *const tables[] = {mt_upgrades, mt_normalize_upgrades, mt_resize_upgrades};
    for (size_t i = 0; i < MT_COUNT(tables); i++)
        for (const mt_upgrade_row *row = tables[i]; row->ops && row->version <= up->target; row++)
            if (row->version > from && mt_node_is_any(mt_upgrade_subject(up), row->ops))
                MT_TRY(apply_row(up, row, err));
    return MT_OK;
}

static const char *name_for(const mt_upgrade *up, const char *role)
{
    return mt_arena_printf(up->arena, "%s_%s", mt_node_output(up->graph, mt_upgrade_subject(up), 0)->name,
                           role);
}

mt_value_id mt_upgrade_weight(mt_upgrade *up, const char *role, const mt_tensor *tensor)
{
    return mt_build_constant(up->edit, mt_edit_before(up->edit, up->node), name_for(up, role), tensor);
}

mt_value_id mt_upgrade_ints(mt_upgrade *up, const char *role, size_t count, const int64_t *values)
{
    return mt_upgrade_weight(up, role, mt_tensor_ints(mt_edit_arena(up->edit), count, values));
}

mt_status mt_upgrade_like_input(mt_upgrade *up, const char *role, const mt_tensor *tensor, mt_value_id *out,
                                mt_error *err)
{
    mt_dtype dtype = mt_type_dtype(mt_upgrade_input_type(up, 0));
    if (mt_dtype_is_float(dtype) || mt_dtype_is_integer(dtype)) {
        if (dtype != tensor->dtype)
            tensor = mt_tensor_derive(mt_edit_arena(up->edit), tensor, dtype, NULL);
        *out = mt_upgrade_weight(up, role, tensor);
        return MT_OK;
    }
    if (!mt_op_find("", "CastLike", up->target))
        return mt_fail(err, MT_ERR_MODEL,
                       "its '%s' must take the type of its input, which is unknown (opset 15 can do without)",
                       role);
    mt_value_id wide = mt_upgrade_weight(up, role, tensor);
    *out = mt_build_op(up->edit, mt_edit_before(up->edit, up->node), "CastLike",
                       MT_IDS(wide, mt_upgrade_subject(up)->inputs[0]), MT_NO_ATTRS, name_for(up, "like"));
    return MT_OK;
}

/* The rows add only nodes that need no types to be carried. */
static void carry_added(const mt_upgrade *up, mt_node_id node)
{
    mt_upgrade added = *up;
    added.node = node;
    mt_error err;
    mt_status status = mt_upgrade_node(&added, up->row->version, &err);
    assert(status == MT_OK);
    (void)status;
}

mt_value_id mt_upgrade_before(mt_upgrade *up, const char *op, mt_ids inputs, mt_attrs attrs)
{
    mt_value_id made =
        mt_build_op(up->edit, mt_edit_before(up->edit, up->node), op, inputs, attrs, name_for(up, op));
    carry_added(up, mt_graph_value(up->graph, made)->producer);
    return made;
}

void mt_upgrade_after(mt_upgrade *up, size_t slot, const char *op, mt_value_id extra, mt_attrs attrs)
{
    const mt_node *node = mt_upgrade_subject(up);
    mt_value_id outer = node->outputs[slot];
    const char *hint = mt_arena_printf(up->arena, "%s_%s", mt_graph_value(up->graph, outer)->name, node->op);
    mt_value_id inputs[] = {mt_edit_add_value(up->edit, node->scope, hint, NULL), extra};
    mt_edit_set_output(up->edit, up->node, slot, inputs[0]);
    mt_node_spec spec = {.op = op, .inputs = {inputs, extra ? 2 : 1}, .outputs = {&outer, 1}, .attrs = attrs};
    carry_added(up, mt_edit_add_node(up->edit, mt_edit_after(up->edit, up->node), &spec));
}

void mt_upgrade_flatten(mt_upgrade *up, int64_t axis)
{
    mt_value_id input = mt_upgrade_subject(up)->inputs[0];
    mt_value_id shape = mt_upgrade_before(up, "Shape", MT_IDS(input), MT_NO_ATTRS);
    mt_value_id flat = mt_upgrade_before(up, "Flatten", MT_IDS(input), MT_ATTRS(mt_attr_int("axis", axis)));
    mt_edit_set_input(up->edit, up->node, 0, flat);
    /* Without allowzero, the 0 in the shape of an empty tensor would mean "as in the matrix". */
    mt_attr allow_zero = mt_attr_int("allowzero", 1);
    mt_upgrade_after(up, 0, "Reshape", shape, (mt_attrs){&allow_zero, up->target >= 14});
}

void mt_upgrade_set_input(mt_upgrade *up, size_t slot, mt_value_id value)
{
    const mt_value *old = mt_node_input(up->graph, mt_upgrade_subject(up), slot);
    mt_value_id old_id = old ? old->id : MT_NONE;
    mt_edit_set_input(up->edit, up->node, slot, value);
    if (old_id)
        mt_build_drop_unused_weight(up->edit, old_id);
}
