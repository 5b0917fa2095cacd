#include "core/graph/build.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "core/ops/traits.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/rewrites/tidy/tidy.h"

#include <inttypes.h>

mt_status mt_port_type(const mt_rewrite *rw, const mt_value *value, const mt_type **out, mt_error *err)
{
    enum { MAX_RANK = 32 };
    const mt_type *type = value->type;
    if (type && type->kind != MT_TENSOR) {
        *out = type;
        return MT_OK;
    }
    mt_dtype dtype = type && type->dtype ? type->dtype : mt_args_dtype(rw->args, "--type", MT_UNKNOWN);
    bool has_shape = type && type->rank >= 0;
    int64_t rank = has_shape ? type->rank : mt_args_int(rw->args, "--rank", -1);
    if (dtype == MT_UNKNOWN || rank < 0)
        return mt_fail(
            err, MT_ERR_MODEL,
            "a model must declare the type and rank of its inputs and outputs, and the file does not "
            "show them for '%s'; give%s%s",
            value->name, dtype ? "" : " --type T", rank >= 0 ? "" : " --rank N");
    if (!has_shape && rank > MAX_RANK)
        return mt_fail(err, MT_ERR_USAGE, "--rank is beyond the limit of %d", MAX_RANK);
    *out = mt_type_tensor(mt_edit_arena(rw->edit), dtype, (int32_t)rank, has_shape ? type->dims : NULL);
    return MT_OK;
}

/* The first Cast from `opset` on that makes `dtype`, or NULL. Before opset 6 a Cast named its type in words.
 */
static const mt_op *cast_for(int64_t opset, mt_dtype dtype)
{
    const mt_op *op = mt_op_find("", "Cast", opset < 6 ? 6 : opset);
    while (op && !mt_op_accepts(op, mt_op_output(op, 0), NULL, dtype))
        op = mt_op_next_version(op);
    return op;
}

mt_status mt_prepare_cast(mt_rewrite *rw, mt_dtype dtype, mt_error *err)
{
    int64_t opset = mt_scope_opset(rw->graph, MT_MAIN, "");
    const mt_op *cast = cast_for(opset, dtype);
    if (!cast)
        return mt_fail(err, MT_ERR_USAGE, "no Cast makes %s", mt_dtype_name(dtype));
    if (cast->since > opset) {
        MT_TRY(mt_raise_opset(rw, cast->since, err));
        mt_rewrite_note(rw, "the opset rises from %" PRId64 " to %d, as a Cast to %s needs", opset,
                        cast->since, mt_dtype_name(dtype));
    }
    mt_edit_need_ir(rw->edit, mt_dtype_row(dtype)->first_ir);
    return MT_OK;
}

mt_status mt_check_castable(const mt_rewrite *rw, const mt_value *value, mt_error *err)
{
    const char *name = mt_type_name(rw->scratch, value->type);
    if (!name)
        return mt_fail(err, MT_ERR_MODEL, "the type of '%s' is unknown", value->name);
    if (mt_value_dtype(value) == MT_UNKNOWN || !cast_for(0, mt_value_dtype(value)))
        return mt_fail(err, MT_ERR_MODEL, "'%s' is %s, which no Cast takes", value->name, name);
    return MT_OK;
}

mt_id_list mt_readers_of(mt_arena *arena, const mt_graph *graph, const mt_value *value)
{
    mt_id_list readers = {0};
    for (uint32_t i = 0; i < value->use_count; i++)
        MT_PUSH(arena, readers, value->uses[i].node);
    mt_ids_sort_unique(&readers);
    return mt_in_file_order(arena, graph, readers);
}

bool mt_can_take_over(const mt_value *source, const mt_value *output)
{
    return source->producer && !source->tensor && source->scope == output->scope && !source->output_count;
}

/* Whether a scope that outlasts the node has the value as an output. A broken node's own bodies may too. */
static bool is_given_out(const mt_graph *graph, const mt_value *value, mt_node_id id)
{
    const mt_node *node = mt_graph_node(graph, id);
    uint32_t count = value->output_count;
    if (!count || !node->body_count)
        return count;
    MT_EACH_SCOPE (scope, graph)
        for (uint32_t k = 0; k < node->body_count; k++)
            for (uint32_t i = 0; i < scope->output_count; i++)
                count -= scope->outputs[i].value == value->id &&
                         mt_scope_contains(graph, node->bodies[k], scope->id);
    return count;
}

void mt_short_circuit(mt_rewrite *rw, mt_node_id node, mt_value_id source)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    const mt_node old = *mt_graph_node(draft, node);
    const mt_value from = *mt_graph_value(draft, source), to = *mt_graph_value(draft, old.outputs[0]);
    const mt_value_id *inputs = mt_arena_copy(rw->scratch, old.inputs, old.input_count, sizeof *inputs);

    if (!is_given_out(draft, &to, node)) {
        mt_edit_replace_uses(rw->edit, to.id, source);
        mt_edit_remove_node(rw->edit, node);
    } else if (mt_can_take_over(&from, &to) && from.producer != node) {
        mt_edit_remove_node(rw->edit, node);
        mt_edit_set_output(rw->edit, from.producer, from.slot, to.id);
        mt_edit_replace_uses(rw->edit, source, to.id);
        mt_edit_remove_value(rw->edit, source);
    } else {
        mt_edit_remove_node(rw->edit, node);
        mt_edit_add_node(
            rw->edit, (mt_place){old.scope, old.next},
            &(mt_node_spec){.op = "Identity", .inputs = MT_IDS(source), .outputs = MT_IDS(to.id)});
    }
    for (uint32_t i = 0; i < old.input_count; i++)
        if (inputs[i])
            mt_build_drop_unused_weight(rw->edit, inputs[i]);
}

void mt_drop_unused_copies(mt_edit *edit, mt_value_id id)
{
    const mt_graph *draft = mt_edit_draft(edit);
    for (const mt_value *value; (value = mt_graph_value(draft, id)) && !mt_value_is_used(value);) {
        const mt_node *copy = mt_value_producer(draft, value);
        if (!mt_node_has(copy, MT_COPIES) || copy->output_count > 1) {
            mt_build_drop_unused_weight(edit, id);
            return;
        }
        id = copy->inputs[0];
        mt_edit_remove_node(edit, copy->id);
    }
}

bool mt_casts_to(const mt_node *node, mt_dtype dtype)
{
    return mt_node_is(node, "Cast") && mt_node_int(node, "to", 0) == dtype && node->input_count == 1 &&
           node->output_count == 1 && node->outputs[0];
}
