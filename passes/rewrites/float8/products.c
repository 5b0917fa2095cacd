#include "passes/rewrites/float8/products.h"

#include "core/analysis/flow.h"
#include "core/graph/query.h"
#include "passes/rewrites/float8/float8.h"

bool mt_is_product(const mt_node *node)
{
    return mt_node_is_any(node, "MatMul Gemm Conv") && node->input_count >= 2 && node->inputs[0] &&
           node->inputs[1];
}

bool mt_is_quantizable_type(mt_dtype dtype)
{
    return dtype == MT_F32 || mt_dtype_is_half(dtype);
}

/* The Transpose that gives a product this operand, or NULL. Exporters often leave one after a weight. */
static const mt_node *transpose_before(const mt_graph *graph, const mt_node *node, size_t slot)
{
    const mt_node *source = mt_value_producer(graph, mt_node_input(graph, node, slot));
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

bool mt_looks_up(const mt_node *reader, size_t slot)
{
    return slot == 0 && mt_node_is(reader, "Gather");
}

/* A tied embedding's rows bear rounding as well as its product does. */
static bool needs_exact_value(const mt_node *reader, size_t slot)
{
    return !(mt_is_product(reader) && slot < 2) && !mt_looks_up(reader, slot) &&
           !mt_node_is_any(reader, "Shape Size");
}

/* A reader that does more with the weight than multiply by it or look it up, or NULL. */
static const mt_node *other_reader(const mt_graph *graph, const mt_value *weight)
{
    for (size_t i = 0; i < weight->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, weight->uses[i].node);
        const mt_value *turned = mt_node_is(reader, "Transpose") ? mt_node_output(graph, reader, 0) : NULL;
        if (turned ? turned->output_count || mt_first_reader(graph, turned, needs_exact_value)
                   : needs_exact_value(reader, weight->uses[i].slot))
            return reader;
    }
    return NULL;
}

const char *mt_quantize_refusal(mt_arena *arena, const mt_graph *graph, const mt_value *weight)
{
    const mt_tensor *tensor = weight->tensor;
    if (!mt_is_quantizable_type(tensor->dtype))
        return mt_arena_printf(arena, "DequantizeLinear cannot give %s", mt_dtype_name(tensor->dtype));
    if (!mt_tensor_readable(tensor))
        return mt_arena_printf(arena, "its data cannot be read: %s", tensor->problem ? tensor->problem : "?");
    if (!mt_value_constant(graph, weight))
        return "it is also an input, so a caller may feed another in its place";
    if (weight->output_count)
        return "it is also an output";
    if (tensor->storage == MT_STORED_SPARSE || !tensor->count)
        return tensor->count ? "it is stored sparse" : "it is empty";
    const mt_node *other = other_reader(graph, weight);
    if (other)
        return mt_arena_printf(arena, "%s reads it too, so the wide copy would have to stay",
                               mt_node_label(arena, graph, other));
    return NULL;
}

static bool multiplies_by(const mt_graph *graph, const mt_node *node, const mt_value *weight)
{
    return mt_is_product(node) && mt_product_operand(graph, node, mt_weight_slot(graph, node)) == weight;
}

bool mt_fp8_can_quantize(mt_arena *arena, const mt_graph *graph, const mt_value *weight)
{
    bool found = false;
    for (size_t i = 0; i < weight->use_count && !found; i++) {
        const mt_node *reader = mt_graph_node(graph, weight->uses[i].node);
        const mt_value *turned = mt_node_is(reader, "Transpose") ? mt_node_output(graph, reader, 0) : NULL;
        found = multiplies_by(graph, reader, weight);
        for (size_t k = 0; turned && k < turned->use_count; k++)
            found |= multiplies_by(graph, mt_graph_node(graph, turned->uses[k].node), weight);
    }
    return found && weight->tensor && !mt_quantize_refusal(arena, graph, weight);
}
