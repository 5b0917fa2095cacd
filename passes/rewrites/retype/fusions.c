#include "passes/rewrites/retype/fusions.h"

#include "core/backend/runtime_limits.h"
#include "core/base/text.h"
#include "core/graph/build.h"
#include "core/graph/query.h"

static void square_by_product(mt_edit *edit, const mt_node *pow)
{
    mt_node_id id = pow->id;
    mt_value_id base = pow->inputs[0], exponent = pow->inputs[1];
    mt_edit_set_op(edit, id, "", "Mul");
    mt_edit_set_input(edit, id, 1, base);
    mt_build_drop_unused_weight(edit, exponent);
}

static void add_bodies_of_calls(const mt_typing *typing, mt_id_list *nodes)
{
    mt_id_list functions = {0};
    for (size_t i = 0; i < nodes->count; i++)
        if (mt_graph_node(typing->graph, nodes->items[i])->callee)
            MT_PUSH(typing->arena, functions, mt_graph_node(typing->graph, nodes->items[i])->callee);
    mt_ids_sort_unique(&functions);
    for (size_t i = 0; i < functions.count; i++)
        MT_EACH_NODE_IN (node, typing->graph, functions.items[i])
            MT_PUSH(typing->arena, *nodes, node->id);
}

/* The region's nodes, and those downstream that could end a normalisation which begins among them. */
static mt_id_list with_ends_of_norms(const mt_typing *typing)
{
    enum { LONGEST_TAIL = 6 }; /* from the Sub, through Div and Mul to Add, with a Cast after each */
    if (typing->region.is_whole)
        return typing->region.nodes;
    mt_id_list nodes = {0};
    MT_EACH_TYPED_NODE (node, typing)
        MT_PUSH(typing->arena, nodes, node->id);
    for (int step = 0; step < LONGEST_TAIL; step++) {
        for (size_t i = 0, count = nodes.count; i < count; i++) {
            const mt_node *node = mt_graph_node(typing->graph, nodes.items[i]);
            const mt_value *output = node->callee || mt_node_is_any(node, "Sub Div Mul Cast Identity Dropout")
                                         ? mt_node_output(typing->graph, node, 0)
                                         : NULL;
            for (size_t k = 0; output && k < output->use_count; k++)
                MT_PUSH(typing->arena, nodes, output->uses[k].node);
        }
        add_bodies_of_calls(typing, &nodes);
        mt_ids_sort_unique(&nodes);
    }
    return nodes;
}

void mt_avoid_bad_fusions(const mt_typing *typing)
{
    mt_avoid_bad_fusions_among(typing->rw, with_ends_of_norms(typing));
}

void mt_avoid_bad_fusions_among(mt_rewrite *rw, mt_id_list nodes)
{
    const mt_graph *draft = mt_edit_draft(rw->edit);
    size_t sums = 0, squares = 0;
    for (size_t i = 0; i < nodes.count; i++) {
        const mt_node *node = mt_graph_node(rw->graph, nodes.items[i]);
        if (mt_node_is(node, "Add") && mt_runtime_misfuses(draft, mt_graph_node(draft, node->id))) {
            mt_edit_set_op(rw->edit, node->id, "", "Sum");
            sums++;
        } else if (mt_node_is(node, "Pow") &&
                   mt_runtime_misfuses_square(draft, mt_graph_node(draft, node->id))) {
            square_by_product(rw->edit, mt_graph_node(draft, node->id));
            squares++;
        }
    }
    const char *why = "because ONNX Runtime would fuse it wrongly and refuse the model";
    if (sums)
        mt_rewrite_note(rw, "in %zu normalisation%s that may mix types the last Add is written as Sum, %s",
                        sums, mt_plural(sums), why);
    if (squares)
        mt_rewrite_note(rw, "in %zu normalisation%s the f16 Pow by 2 is written as Mul, %s", squares,
                        mt_plural(squares), why);
}
