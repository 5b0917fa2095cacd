#include "core/graph/build.h"

#include "core/graph/query.h"

mt_value_id mt_build_op(mt_edit *edit, mt_place place, const char *op, mt_ids inputs, mt_attrs attrs,
                        const char *hint)
{
    mt_value_id output = mt_edit_add_value(edit, place.scope, hint, NULL);
    mt_edit_add_node(edit, place,
                     &(mt_node_spec){.op = op, .inputs = inputs, .outputs = MT_IDS(output), .attrs = attrs});
    return output;
}

/* A value like `like` but of `dtype`, named after both. */
static mt_value_id add_twin(mt_edit *edit, mt_scope_id scope, mt_value_id like, mt_dtype dtype)
{
    const mt_value *value = mt_graph_value(mt_edit_draft(edit), like);
    mt_scratch scratch;
    const char *hint = mt_arena_printf(mt_scratch_open(&scratch), "%s_%s", value->name, mt_dtype_name(dtype));
    mt_value_id twin =
        mt_edit_add_value(edit, scope, hint, mt_type_with_leaf(mt_edit_arena(edit), value->type, dtype));
    mt_scratch_close(&scratch);
    return twin;
}

mt_node_id mt_build_cast_into(mt_edit *edit, mt_place place, mt_value_id from, mt_value_id to, mt_dtype dtype)
{
    int64_t opset = mt_scope_opset(mt_edit_draft(edit), place.scope, "");
    mt_attr target = opset && opset < 6
                         ? mt_attr_string(mt_edit_arena(edit), "to", mt_dtype_row(dtype)->onnx_name)
                         : mt_attr_int("to", dtype);
    return mt_edit_add_node(
        edit, place,
        &(mt_node_spec){.op = "Cast", .inputs = MT_IDS(from), .outputs = MT_IDS(to), .attrs = {&target, 1}});
}

mt_value_id mt_build_cast(mt_edit *edit, mt_place place, mt_value_id value, mt_dtype dtype)
{
    mt_value_id cast = add_twin(edit, place.scope, value, dtype);
    mt_build_cast_into(edit, place, value, cast, dtype);
    return cast;
}

mt_value_id mt_build_constant(mt_edit *edit, mt_place place, const char *hint, const mt_tensor *tensor)
{
    const mt_graph *draft = mt_edit_draft(edit);
    mt_value_id value = mt_edit_add_value(edit, place.scope, hint, NULL);
    if (mt_graph_ir_version(draft) >= 4 && mt_graph_scope(draft, place.scope)->root == MT_MAIN) {
        mt_edit_set_tensor(edit, value, tensor);
        return value;
    }
    mt_dtype dtype = tensor->dtype;
    bool as_float = mt_scope_opset(draft, place.scope, "") < 9 && !mt_dtype_is_float(dtype);
    mt_edit_add_node(edit, place, &(mt_node_spec){.op = "Constant", .outputs = MT_IDS(value)});
    mt_edit_set_tensor(edit, value,
                       as_float ? mt_tensor_derive(mt_edit_arena(edit), tensor, MT_F64, NULL) : tensor);
    return as_float ? mt_build_cast(edit, place, value, dtype) : value;
}

mt_value_id mt_build_detach_output(mt_edit *edit, mt_node_id node, size_t slot, mt_dtype dtype)
{
    const mt_node *producer = mt_graph_node(mt_edit_draft(edit), node);
    mt_value_id inner = add_twin(edit, producer->scope, producer->outputs[slot], dtype);
    mt_edit_set_output(edit, node, slot, inner);
    return inner;
}

void mt_build_become(mt_edit *edit, const mt_node *node, const char *op, mt_ids inputs)
{
    mt_edit_set_op(edit, node->id, "", op);
    mt_edit_set_inputs(edit, node->id, inputs);
    for (size_t i = 0; i < node->attr_count; i++)
        mt_edit_remove_attr(edit, node->id, node->attrs[i].name);
}

void mt_build_drop_unused_weight(mt_edit *edit, mt_value_id value_id)
{
    const mt_graph *draft = mt_edit_draft(edit);
    const mt_value *value = mt_graph_value(draft, value_id);
    if (!value || !value->tensor || mt_value_is_used(value) ||
        (value->is_input && mt_graph_ir_version(draft) >= 4))
        return;
    if (value->producer)
        mt_edit_remove_node(edit, value->producer);
    else
        mt_edit_remove_value(edit, value_id);
}

bool mt_can_reuse(const mt_edit *edit, mt_value_id made, const mt_node *node)
{
    const mt_graph *draft = mt_edit_draft(edit);
    return made && mt_scope_contains(draft, mt_graph_value(draft, made)->scope, node->scope);
}
