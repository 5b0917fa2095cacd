#include "core/graph/query.h"
#include "passes/rewrites/manual/manual.h"

/* The data is input 0, unless that is a weight, as in Mul(0.5, x), or a Where's condition. */
static const mt_value *choose_source(const mt_rewrite *rw, const mt_graph *draft, const mt_node *node)
{
    if (mt_args_has(rw->args, "--input"))
        return mt_node_input(draft, node, (size_t)mt_args_int(rw->args, "--input", 0));
    const mt_value *first = mt_node_input(draft, node, 0);
    if (first && !first->tensor && !mt_node_is(node, "Where"))
        return first;
    mt_dtype made = mt_value_dtype(mt_node_output(draft, node, 0));
    for (uint32_t i = 0; i < node->input_count; i++) {
        const mt_value *input = mt_node_input(draft, node, i);
        if (input && !input->tensor && mt_value_dtype(input) == made)
            return input;
    }
    return first;
}

static bool shapes_conflict(const mt_type *a, const mt_type *b)
{
    int32_t rank = mt_type_rank(a);
    if (rank == MT_RANK_UNKNOWN || mt_type_rank(b) == MT_RANK_UNKNOWN)
        return false;
    for (int32_t i = 0; i < rank && rank == b->rank; i++)
        if (a->dims[i].size >= 0 && b->dims[i].size >= 0 && a->dims[i].size != b->dims[i].size)
            return true;
    return rank != b->rank;
}

static const mt_value *other_used_output(const mt_graph *graph, const mt_node *node)
{
    for (uint32_t i = 1; i < node->output_count; i++) {
        const mt_value *output = mt_node_output(graph, node, i);
        if (output && mt_value_is_used(output))
            return output;
    }
    return NULL;
}

/* It is read from the draft, as bypassing a neighbour may have rewired it. */
static void bypass(mt_rewrite *rw, const mt_node *site)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    const mt_node *node = mt_graph_node(draft, site->id);
    if (!node)
        return;
    const mt_value *source = choose_source(rw, draft, node), *output = mt_node_output(draft, node, 0);
    const mt_value *other = other_used_output(draft, node);
    if (!source || !output || source == output)
        mt_skip(rw, site, "it has no such input to pass on");
    else if (other)
        mt_skip(rw, site, "its output '%s' is used too", other->name);
    else if (shapes_conflict(source->type, output->type) && !mt_args_has(rw->args, "--any-shape"))
        mt_skip(rw, site, "it turns %s into %s; --any-shape bypasses it anyway",
                mt_shape_text(rw->scratch, source->type), mt_shape_text(rw->scratch, output->type));
    else if (mt_node_is(node, "Identity") && output->output_count && !mt_can_take_over(source, output))
        mt_skip(rw, site, "it gives '%s' the name of the output '%s'", source->name, output->name);
    else if (mt_site_at(rw, site, "remove it, and use '%s' for '%s'", source->name, output->name))
        mt_short_circuit(rw, node->id, source->id);
}

static mt_status run(mt_rewrite *rw, mt_error *err)
{
    mt_id_list nodes;
    MT_TRY(mt_operand_nodes(rw, &nodes, err));
    rw->outputs_follow = true;
    for (size_t i = 0; i < nodes.count; i++)
        bypass(rw, mt_graph_node(rw->graph, nodes.items[i]));
    return mt_check_shapes_fit(rw, err);
}

static const mt_param params[] = {
    {"NODES", MT_ARG_NODES, NULL, "the nodes to remove", .required = true},
    {"--input", MT_ARG_INT, "N", "the input to pass on, from 0"},
    {"--any-shape", MT_ARG_FLAG, NULL, "also bypass nodes that change the shape"},
    MT_ALLOW_MISFIT,
    {0},
};

const mt_pass mt_pass_bypass = {
    .name = "bypass",
    .summary = "Remove nodes, passing their input on to their readers",
    .help = "What used a node's first output gets its data instead: input 0, or if that is a weight, the "
            "first computed input of the output's type. Weights that only the node read go with it; `prune` "
            "removes any nodes that are no longer needed. An output of the model keeps its name, and its "
            "type and shape follow.\n\n"
            "A node is skipped if its other outputs are used, or if it changes the shape and --any-shape is "
            "not given. An edit that would give a reader a type that it cannot take is refused, so bypass a "
            "pair of Casts together.\n\n"
            "  mantissa apply untidy.onnx bypass op:Dropout -o out.onnx",
    .params = params,
    .run = run,
};
