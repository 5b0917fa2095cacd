#include "core/graph/build.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/rewrites/manual/manual.h"
#include "passes/select.h"

#include <inttypes.h>

/* An operand that the node has, an optional one that it leaves out, or one more where it takes any number. */
static bool has_slot(const mt_graph *graph, const mt_node *node, int64_t slot)
{
    const mt_op *op = mt_op_of(graph, node);
    if (slot < 0 || slot < node->input_count || (op && slot < op->input_count))
        return slot >= 0;
    return slot == node->input_count && (!op || mt_op_input(op, (size_t)slot));
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    const mt_node *node;
    const mt_value *value;
    MT_TRY(mt_select_node(rw->scratch, rw->graph, mt_args_text(rw->args, "NODE"), &node, err));
    MT_TRY(mt_operand_visible(rw, mt_args_text(rw->args, "VALUE"), node->scope, &value, err));
    int64_t slot = mt_args_int(rw->args, "INDEX", 0);
    if (!has_slot(rw->graph, node, slot))
        return mt_fail(err, MT_ERR_USAGE, "%s has no input %" PRId64 ": it has %u, numbered from 0",
                       mt_node_label(rw->scratch, rw->graph, node), slot, node->input_count);

    const mt_value *old = mt_node_input(rw->graph, node, (size_t)slot);
    if (old == value ||
        !mt_site_at(rw, node, "input %" PRId64 ": %s -> '%s'", slot,
                    old ? mt_arena_printf(rw->scratch, "'%s'", old->name) : "absent", value->name))
        return MT_OK;
    mt_edit_set_input(rw->edit, node->id, (size_t)slot, value->id);
    if (old)
        mt_build_drop_unused_weight(rw->edit, old->id);
    return mt_finish_wiring(rw, err);
}

static const mt_param params[] = {
    {"NODE", MT_ARG_NODES, NULL, "one node", .required = true},
    {"INDEX", MT_ARG_INT, NULL, "which of its inputs, from 0", .required = true},
    {"VALUE", MT_ARG_VALUE, NULL, "what it reads there from now on", .required = true},
    MT_ALLOW_MISFIT,
    {0},
};

const mt_pass mt_pass_rewire = {
    .name = "rewire",
    .summary = "Give a node another operand",
    .help =
        "The node moves down if the value is made after it. A weight that only this input read goes; `prune` "
        "removes any nodes that are no longer needed. Types and shapes downstream follow, those of the "
        "model's outputs too.\n\n"
        "The edit is refused if the value depends on the node, exists only in another subgraph, or has a "
        "type "
        "or a shape that does not fit.\n\n"
        "  mantissa apply encoder.onnx rewire /encoder/layer.1/Add_1 0 /encoder/layer.0/Add_output_0 -o "
        "out.onnx",
    .params = params,
    .run = run,
};
