#include "core/analysis/product.h"

#include "core/analysis/match.h"
#include "core/analysis/quant.h"
#include "core/graph/query.h"
#include "core/ops/domains.h"
#include "core/ops/traits.h"

/* Not all with MT_PRODUCT: Einsum, FusedMatMul and NhwcConv lay their weights out in other ways. */
bool mt_is_product(const mt_node *node)
{
    bool projects = mt_node_is_in(node, MT_MICROSOFT, "Attention") ||
                    mt_node_is_in(node, MT_MICROSOFT, "PackedAttention");
    return (projects || mt_node_is_any(node, "MatMul Gemm Conv ConvTranspose")) && node->input_count >= 2 &&
           node->inputs[0] && node->inputs[1];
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
    return mt_node_has(node, MT_CONVOLVES | MT_ATTENDS) ||
                   mt_data_behind(graph, mt_product_operand(graph, node, 1))
               ? 1
               : 0;
}

/* Of the operand as the node reads it. Below zero it counts from the end. */
static int summed_axis(const mt_node *node, size_t slot)
{
    if (mt_node_has(node, MT_CONVOLVES))
        return slot == 1 && mt_node_is(node, "ConvTranspose") ? 0 : 1;
    bool flipped = mt_node_is(node, "Gemm") && mt_node_int(node, slot ? "transB" : "transA", 0);
    return (slot == 1) != flipped ? -2 : -1;
}

static uint32_t axis_as_stored(const mt_graph *graph, const mt_node *node, size_t slot, uint32_t rank,
                               int read)
{
    uint32_t axis = (uint32_t)(read < 0 ? read + (int)rank : read);
    const mt_node *transpose = transpose_before(graph, node, slot);
    if (!transpose)
        return axis;
    const mt_attr *perm = mt_node_attr(transpose, "perm");
    bool given = perm && !perm->ref && perm->kind == MT_ATTR_INTS && perm->count == rank &&
                 perm->ints[axis] >= 0 && perm->ints[axis] < rank;
    return given ? (uint32_t)perm->ints[axis] : rank - 1 - axis;
}

uint32_t mt_summed_axis(const mt_graph *graph, const mt_node *node, size_t slot, uint32_t rank)
{
    return rank < 2 ? 0 : axis_as_stored(graph, node, slot, rank, summed_axis(node, slot));
}

uint32_t mt_channel_axis(const mt_graph *graph, const mt_node *node, size_t slot, uint32_t rank)
{
    int summed = summed_axis(node, slot);
    return axis_as_stored(graph, node, slot, rank, summed < 0 ? -3 - summed : 1 - summed);
}

int mt_summed_axis_of_other(const mt_node *node, size_t slot)
{
    return summed_axis(node, 1 - slot);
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
