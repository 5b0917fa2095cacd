#include "passes/hazards/integers.h"

#include "core/base/text.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/ops/traits.h"

/* A scale multiplies a whole tensor, so it matters long before it vanishes: here, once two bits are gone. */
static void keep_fine_scale(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                            const mt_node *node)
{
    const mt_value *scale = mt_node_input(graph, node, 1);
    if (!scale || !mt_tensor_has_stats(scale->tensor))
        return;
    mt_stats stats;
    mt_tensor_stats(scale->tensor, &stats);
    if (stats.min_magnitude < mt_dtype_row(target)->min_normal / 4)
        mt_chains_add_end(chains, node,
                          mt_arena_printf(arena, "its scale '%s' goes down to %s, where %s has few digits",
                                          scale->name, mt_number_text(stats.min_magnitude).chars,
                                          mt_dtype_name(target)));
}

static const mt_node *producer_of_input(const mt_graph *graph, const mt_node *node, size_t slot)
{
    return mt_value_producer(graph, mt_node_input(graph, node, slot));
}

/* Dynamic quantisation casts the i32 sums, with or without a bias, and multiplies them by the product of two
 * scales. The sums are far above f16's range and that product is far below it. */
static void keep_rescaling(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                           const mt_node *cast)
{
    const mt_node *product = producer_of_input(graph, cast, 0);
    const mt_value *sums = mt_node_output(graph, cast, 0);
    if (mt_node_is(product, "Add"))
        product = producer_of_input(graph, product, 0);
    if (!sums || !mt_node_is_any(product, "MatMulInteger ConvInteger"))
        return;

    const char *reason =
        mt_arena_printf(arena, "the i32 sums of %s go beyond %s's %s until they are scaled back",
                        mt_node_label(arena, graph, product), mt_dtype_name(target),
                        mt_number_text(mt_dtype_row(target)->max).chars);
    mt_chains_add_node(chains, cast, MT_FLOW_UNSCALED, reason);
    for (size_t i = 0; i < sums->use_count; i++) {
        const mt_node *scale =
            producer_of_input(graph, mt_graph_node(graph, sums->uses[i].node), sums->uses[i].slot == 0);
        if (mt_node_is(scale, "Mul"))
            mt_chains_add_end(chains, scale, reason);
    }
}

/* A single dimension is rarely beyond the range, but a product of them often is. */
static void keep_element_count(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                               const mt_node *cast)
{
    const mt_value *count = mt_node_input(graph, cast, 0);
    if (!mt_dtype_is_integer(mt_value_dtype(count)) ||
        !mt_node_is_any(mt_value_producer(graph, count), "Size ReduceProd Mul") ||
        !mt_value_is_size(graph, count))
        return;
    mt_chains_add_node(chains, cast, MT_FLOW_LARGE,
                       mt_arena_printf(arena, "'%s' counts elements, and may go beyond %s's %s", count->name,
                                       mt_dtype_name(target),
                                       mt_number_text(mt_dtype_row(target)->max).chars));
}

void mt_chains_add_integers(mt_arena *arena, const mt_graph *graph, mt_dtype target, mt_chains *chains,
                            const mt_node *node)
{
    if (mt_dtype_row(target)->max >= mt_dtype_row(MT_I32)->max)
        return;
    if (mt_node_is(node, "Cast")) {
        keep_rescaling(arena, graph, target, chains, node);
        keep_element_count(arena, graph, target, chains, node);
    } else if (mt_node_is(node, "QuantizeLinear") || mt_node_is(node, "DequantizeLinear")) {
        keep_fine_scale(arena, graph, target, chains, node);
    }
}
