#include "passes/rewrites/quantize/eligible.h"

#include "core/analysis/product.h"
#include "core/graph/order.h"
#include "core/graph/query.h"
#include "core/ops/traits.h"

bool mt_is_quantizable_type(mt_dtype dtype)
{
    return dtype == MT_F32 || mt_dtype_is_half(dtype);
}

bool mt_looks_up(const mt_node *reader, size_t slot)
{
    return slot == 0 && mt_node_has(reader, MT_LOOKS_UP);
}

/* A tied embedding's rows bear rounding as well as its product does. */
static bool needs_exact_value(const mt_node *reader, size_t slot)
{
    return !(mt_is_product(reader) && slot < 2) && !mt_looks_up(reader, slot) &&
           !mt_node_has(reader, MT_INSPECTS);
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

bool mt_fp8_takes_product(const mt_node *node)
{
    return mt_is_product(node) && !mt_node_is(node, "ConvTranspose") && !mt_node_has(node, MT_ATTENDS);
}

bool mt_fp8_can_quantize(mt_arena *arena, const mt_graph *graph, const mt_value *weight)
{
    mt_id_list products = mt_products_of(arena, graph, weight);
    return weight->tensor && products.count &&
           mt_fp8_takes_product(mt_graph_node(graph, products.items[0])) &&
           !mt_quantize_refusal(arena, graph, weight);
}
