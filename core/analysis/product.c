#include "core/analysis/product.h"

#include "core/analysis/match.h"
#include "core/analysis/quant.h"
#include "core/graph/query.h"

bool mt_is_product(const mt_node *node)
{
    return (mt_node_is(node, "MatMul") || mt_node_is(node, "Gemm") || mt_node_is(node, "Conv")) &&
           node->input_count >= 2 && node->inputs[0] && node->inputs[1];
}

/* The Transpose that gives a product this operand, or NULL. Exporters often leave one after a weight. */
static const mt_node *transpose_before(const mt_graph *graph, const mt_node *node, size_t slot)
{
    const mt_node *source = mt_input_producer(graph, node, slot);
    return mt_node_is(source, "Transpose") && mt_node_input(graph, source, 0) ? source : NULL;
}

const mt_value *mt_product_operand(const mt_graph *graph, const mt_node *node, size_t slot)
{
    const mt_node *transpose = transpose_before(graph, node, slot);
    return transpose ? mt_node_input(graph, transpose, 0) : mt_node_input(graph, node, slot);
}

const mt_tensor *mt_data_behind(const mt_graph *graph, const mt_value *value)
{
    const mt_node *source = mt_value_producer(graph, value);
    const mt_value *stored = mt_is_dequantize(source) ? mt_node_input(graph, source, 0) : value;
    return stored ? stored->tensor : NULL;
}

size_t mt_weight_slot(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "Conv") || mt_data_behind(graph, mt_product_operand(graph, node, 1)) ? 1 : 0;
}

uint32_t mt_channel_axis(const mt_graph *graph, const mt_node *node, size_t slot, uint32_t rank)
{
    bool flipped = mt_node_is(node, "Gemm") && mt_node_int(node, slot ? "transB" : "transA", 0);
    uint32_t axis = mt_node_is(node, "Conv") ? 0 : (slot == 1) != flipped ? rank - 1 : rank - 2;
    const mt_node *transpose = transpose_before(graph, node, slot);
    if (!transpose)
        return axis;
    const mt_attr *perm = mt_node_attr(transpose, "perm");
    bool given = perm && !perm->ref && perm->kind == MT_ATTR_INTS && perm->count == rank &&
                 perm->ints[axis] >= 0 && perm->ints[axis] < rank;
    return given ? (uint32_t)perm->ints[axis] : rank - 1 - axis;
}

static void add_products(mt_arena *arena, const mt_graph *graph, const mt_value *weight, const mt_value *read,
                         mt_id_list *out)
{
    for (size_t i = 0; read && i < read->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, read->uses[i].node);
        if (read == weight && mt_node_is(reader, "Transpose") && mt_node_output(graph, reader, 0) != weight)
            add_products(arena, graph, weight, mt_node_output(graph, reader, 0), out);
        else if (mt_is_product(reader) &&
                 mt_product_operand(graph, reader, mt_weight_slot(graph, reader)) == weight)
            MT_PUSH(arena, *out, reader->id);
    }
}

mt_id_list mt_products_of(mt_arena *arena, const mt_graph *graph, const mt_value *weight)
{
    mt_id_list products = {0};
    add_products(arena, graph, weight, weight, &products);
    mt_ids_sort_unique(&products);
    return products;
}
