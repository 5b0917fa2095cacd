#include "passes/rewrites/retype/casting.h"

#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

mt_cast_types mt_cast_types_of(const mt_graph *graph, const mt_node *node)
{
    const mt_cast_types unknown = {MT_UNKNOWN, MT_UNKNOWN};
    if (!mt_node_casts(node) || node->fault || node->output_count != 1)
        return unknown;
    if (mt_node_has_references(node))
        return unknown;
    mt_cast_types types = {mt_value_dtype(mt_node_input(graph, node, 0)),
                           mt_value_dtype(mt_node_output(graph, node, 0))};
    return types.from && types.to ? types : unknown;
}

bool mt_cast_is_exact(const mt_graph *graph, const mt_node *node)
{
    mt_cast_types types = mt_cast_types_of(graph, node);
    if (types.from == MT_E5M2 && types.to == MT_E5M2)
        return !mt_node_int(node, "saturate", 1); /* which takes inf to the largest number */
    return types.from && (types.from == types.to || mt_dtype_holds_all(types.to, types.from));
}

const mt_value *mt_cast_source(const mt_graph *graph, const mt_value *value)
{
    const mt_node *cast = mt_value_producer(graph, value);
    mt_cast_types types = mt_cast_types_of(graph, cast);
    return mt_is_compute_type(types.from) && mt_is_compute_type(types.to) ? mt_node_input(graph, cast, 0)
                                                                          : NULL;
}

/* Leaves the node with one input, `source`. What a CastLike took its type from may be needed no longer. */
static void set_sole_input(mt_edit *edit, mt_node_id id, mt_value_id source)
{
    const mt_node *node = mt_graph_node(mt_edit_draft(edit), id);
    mt_value_id like = node->input_count > 1 ? node->inputs[1] : MT_NONE;
    mt_edit_set_inputs(edit, id, MT_IDS(source));
    if (like)
        mt_build_drop_unused_weight(edit, like);
}

void mt_cast_retarget(mt_edit *edit, mt_node_id cast, mt_dtype dtype)
{
    const mt_graph *draft = mt_edit_draft(edit);
    const mt_node *node = mt_graph_node(draft, cast);
    bool names_type = mt_node_opset(draft, node) < 6;
    if (mt_node_is(node, "CastLike")) {
        set_sole_input(edit, cast, node->inputs[0]);
        mt_edit_set_op(edit, cast, "", "Cast");
    }
    mt_edit_set_attr(edit, cast,
                     names_type ? mt_attr_string(mt_edit_arena(edit), "to", mt_dtype_row(dtype)->onnx_name)
                                : mt_attr_int("to", dtype));
}

/* The output's name must be free for all that stands between the two nodes. */
static bool can_take_over(const mt_graph *draft, const mt_value *source, const mt_value *output)
{
    return source->producer && !source->tensor && !source->output_count && source->scope == output->scope &&
           mt_graph_value_namesakes(draft, output->name) == 1;
}

mt_value_id mt_cast_dissolve_output(mt_edit *edit, mt_node_id cast, mt_value_id source)
{
    const mt_graph *draft = mt_edit_draft(edit);
    mt_value_id output = mt_graph_node(draft, cast)->outputs[0];
    set_sole_input(edit, cast, source);

    const mt_value *from = mt_graph_value(draft, source);
    if (!can_take_over(draft, from, mt_graph_value(draft, output))) {
        mt_edit_set_op(edit, cast, "", "Identity");
        while (mt_graph_node(draft, cast)->attr_count)
            mt_edit_remove_attr(edit, cast, mt_graph_node(draft, cast)->attrs[0].name);
        return source;
    }
    mt_node_id producer = from->producer;
    size_t slot = from->slot;
    mt_edit_remove_node(edit, cast);
    mt_edit_set_output(edit, producer, slot, output);
    mt_edit_replace_uses(edit, source, output);
    mt_edit_remove_value(edit, source);
    return output;
}

void mt_cast_drop_unused(mt_edit *edit, mt_node_id cast)
{
    const mt_graph *draft = mt_edit_draft(edit);
    const mt_node *node = mt_graph_node(draft, cast);
    while (mt_node_casts(node) && node->input_count && node->inputs[0] && node->output_count == 1 &&
           node->outputs[0] && !mt_value_is_used(mt_node_output(draft, node, 0))) {
        mt_node_id id = node->id;
        mt_value_id input = node->inputs[0];
        set_sole_input(edit, id, input);
        mt_edit_remove_node(edit, id);
        mt_build_drop_unused_weight(edit, input);
        node = mt_value_producer(draft, mt_graph_value(draft, input));
    }
}
