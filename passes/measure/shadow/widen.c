/* What a shadow changes in a model besides probes and weights. */
#include "core/graph/query.h"
#include "core/ops/revisions.h"
#include "core/ops/schema.h"
#include "core/ops/traits.h"
#include "passes/measure/shadow/shadow.h"

#include <string.h>

/* From here on, the schemas and the revisions show all that a later version of an operator changed. */
enum { OLDEST_EQUAL_OPSET = 21 };

void mt_shadow_widen_attributes(mt_edit *edit, const mt_node *node, mt_node_id target)
{
    mt_arena *arena = mt_edit_arena(edit);
    for (size_t i = 0; i < node->attr_count; i++) {
        mt_attr attr = node->attrs[i];
        if (attr.kind == MT_ATTR_INT && mt_attr_type_naming(attr.name) &&
            mt_dtype_is_half(mt_dtype_from_onnx(attr.i)))
            attr.i = MT_F32;
        else if (attr.kind == MT_ATTR_TENSOR && attr.tensor && mt_dtype_is_half(attr.tensor->dtype))
            attr.tensor = mt_tensor_derive(arena, attr.tensor, MT_F32, NULL);
        else if (attr.kind == MT_ATTR_TYPE && mt_dtype_is_half(mt_type_leaf(attr.type)))
            attr.type = mt_type_with_leaf(arena, attr.type, MT_F32);
        else
            continue;
        attr.origin = NULL;
        mt_edit_set_attr(edit, target, attr);
    }
}

static bool reinterprets_half(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "BitCast") && (mt_dtype_is_half(mt_value_dtype(mt_node_input(graph, node, 0))) ||
                                           mt_dtype_is_half(mt_value_dtype(mt_node_output(graph, node, 0))));
}

mt_status mt_shadow_widen(mt_arena *arena, mt_edit *edit, mt_error *err)
{
    const mt_graph *graph = mt_edit_base(edit);
    MT_EACH_VALUE (value, graph)
        if (!value->tensor &&
            (mt_dtype_is_half(mt_type_leaf(value->type)) || mt_dtype_is_half(mt_type_leaf(value->declared))))
            mt_edit_retype(edit, value->id, MT_F32);

    int64_t seed = 0;
    MT_EACH_NODE (node, graph) {
        if (reinterprets_half(graph, node))
            return mt_fail(err, MT_ERR_LIMIT,
                           "%s reads or makes the bits of a 16-bit float, which a run in f32 cannot follow",
                           mt_node_label(arena, graph, node));
        if (!mt_node_is(node, "Constant"))
            mt_shadow_widen_attributes(edit, node, node->id);
        if (mt_node_attr(node, "seed"))
            continue;
        if (mt_node_has(node, MT_RANDOM))
            mt_edit_set_attr(edit, node->id, mt_attr_float("seed", (float)++seed));
        else if (mt_node_is(node, "Dropout") && mt_node_opset(graph, node) >= 12)
            mt_edit_set_attr(edit, node->id, mt_attr_int("seed", ++seed));
    }
    return MT_OK;
}

static bool operand_fits(const mt_op *op, const mt_formal *formal, const mt_value *value)
{
    mt_dtype leaf = value ? mt_type_leaf(value->type) : MT_UNKNOWN;
    return formal &&
           (!leaf || mt_op_accepts(op, formal, value->type, mt_dtype_is_half(leaf) ? MT_F32 : leaf));
}

static bool node_fits(const mt_graph *graph, const mt_node *node, int64_t opset)
{
    const mt_op *op = mt_op_find("", node->op, opset);
    if (!op)
        return !mt_op_of(graph, node);
    if (!mt_node_means_same_at(graph, node, opset))
        return false;
    for (size_t slot = 0; slot < node->input_count; slot++)
        if (!operand_fits(op, mt_op_input(op, slot), mt_node_input(graph, node, slot)))
            return false;
    for (size_t slot = 0; slot < node->output_count; slot++)
        if (!operand_fits(op, mt_op_output(op, slot), mt_node_output(graph, node, slot)))
            return false;
    return true;
}

/* They say what the older version does anyway. */
static void drop_newer_attributes(mt_edit *edit, const mt_node *node, int64_t opset)
{
    const mt_op *own = mt_op_of(mt_edit_base(edit), node), *older = mt_op_find("", node->op, opset);
    for (size_t i = 0; own && older && i < node->attr_count; i++)
        if (mt_op_attribute(own, node->attrs[i].name) && !mt_op_attribute(older, node->attrs[i].name))
            mt_edit_remove_attr(edit, node->id, node->attrs[i].name);
}

static bool uses_domain(const mt_graph *graph, const char *domain)
{
    MT_EACH_NODE (node, graph)
        if (strcmp(node->domain, domain) == 0)
            return true;
    return false;
}

void mt_shadow_lower_opsets(mt_edit *edit)
{
    const mt_graph *graph = mt_edit_base(edit);
    const mt_scope *main = mt_graph_scope(graph, MT_MAIN);
    for (size_t i = 0; i < main->opset_count; i++)
        if (strncmp(main->opsets[i].domain, "ai.onnx.", 8) == 0 &&
            !uses_domain(graph, main->opsets[i].domain))
            mt_edit_set_opset(edit, MT_MAIN, main->opsets[i].domain, 0);

    int64_t declared = mt_scope_opset(graph, MT_MAIN, ""), needed = OLDEST_EQUAL_OPSET;
    if (declared <= needed || declared > mt_op_newest_opset(""))
        return;
    MT_EACH_NODE (node, graph)
        while (needed < declared && !node->domain[0] && !node_fits(graph, node, needed))
            needed++;
    MT_EACH_NODE (node, graph)
        if (!node->domain[0])
            drop_newer_attributes(edit, node, needed);
    mt_edit_set_opset(edit, MT_MAIN, "", needed);
}
