/* Where integers meet floats in a way that a narrow float type would break, as in a quantised model. */
#include "passes/hazards/search.h"

#include "core/graph/tensor_stats.h"
#include "core/ops/schema.h"

/* ---- Scales */

/* A scale multiplies a whole tensor or channel, so it matters long before it vanishes: here, once two bits
 * are gone. Among the scales of blocks a few tiny ones are normal, and stand for next to nothing. */
static bool is_too_fine(const mt_node *node, const mt_tensor *scale, mt_dtype narrow)
{
    if (!mt_tensor_has_stats(scale) || mt_dtype_holds_all(narrow, scale->dtype))
        return false;
    mt_range range = mt_tensor_range(scale);
    bool in_blocks = mt_node_has(node, MT_BLOCK_SCALED) || mt_node_int(node, "block_size", 0) > 0;
    double least = in_blocks ? mt_range_peak(&range) / 8 : range.min_magnitude;
    return least > 0 && least < mt_dtype_row(narrow)->min_normal / 4;
}

/* Whether even the largest code of a byte stands for a subnormal. A bias has wider codes. */
static bool makes_all_tiny(const mt_graph *graph, const mt_node *node, const mt_tensor *scale,
                           mt_dtype narrow)
{
    mt_range range = mt_tensor_range(scale);
    return mt_value_dtype(mt_node_input(graph, node, 0)) != MT_I32 &&
           mt_range_peak(&range) * UINT8_MAX < mt_dtype_row(narrow)->min_normal;
}

/* Many operators on codes take their scales in f32 alone. A later opset may change that for a quantiser. */
static bool can_be_narrow(const mt_graph *graph, const mt_node *node, size_t slot, mt_dtype narrow)
{
    const mt_op *op = mt_node_has(node, MT_ON_CODES) ? mt_op_of(graph, node) : NULL;
    const mt_formal *formal = op ? mt_op_input(op, slot) : NULL;
    return mt_dtype_is_half(narrow) && (!formal || mt_op_accepts(op, formal, NULL, narrow));
}

static void check_scales(mt_hazard_search *search, const mt_node *node)
{
    for (size_t slot = 0; slot < node->input_count; slot++) {
        const mt_value *operand = mt_node_input(search->graph, node, slot);
        mt_dtype narrow = mt_judged_dtype(search, operand);
        if (mt_node_role(node, slot) != MT_SCALE || !can_be_narrow(search->graph, node, slot, narrow))
            continue;
        mt_sources sources = mt_sources_of(search->flow, operand);
        for (size_t i = 0; i < sources.count; i++) {
            const mt_value *scale = sources.items[i];
            if (!is_too_fine(node, scale->tensor, narrow))
                continue;
            mt_hazard *hazard = mt_hazard_add(
                search, MT_HAZARD_SCALE, node, narrow,
                "the scale '%s' goes down to %s, where %s has few digits", scale->name,
                mt_number_text(mt_tensor_range(scale->tensor).min_magnitude).chars, mt_dtype_name(narrow));
            if (makes_all_tiny(search->graph, node, scale->tensor, narrow))
                mt_hazard_spread_from(search, hazard, node);
            else
                mt_hazard_keep(search, hazard, node);
            return;
        }
    }
}

const mt_hazard_finder mt_find_scales = {MT_QUANTISES | MT_DEQUANTISES | MT_ON_CODES, .check = check_scales};

/* ---- Integers that are cast */

static bool casts_integer_to_float(const mt_graph *graph, const mt_node *cast)
{
    return mt_dtype_is_integer(mt_value_dtype(mt_node_input(graph, cast, 0))) &&
           mt_compute_type_of(mt_node_output(graph, cast, 0));
}

/* The type that the Cast would give, if an i32 may be beyond it. */
static mt_dtype short_type_of(const mt_hazard_search *search, const mt_node *cast)
{
    mt_dtype narrow = mt_judged_half(search, cast);
    return mt_dtype_row(narrow)->max < mt_dtype_row(MT_I32)->max ? narrow : MT_UNKNOWN;
}

const mt_node *mt_integer_product_of(const mt_flow *flow, const mt_value *value)
{
    static const mt_pattern product = {MT_BACKWARD, MT_INTEGER_SUMS, MT_CASTS | MT_ADDS};
    return mt_route_end(flow, value, &product);
}

/* Dynamic quantisation casts the i32 sums and multiplies them by the product of two scales. The sums are far
 * above f16's range and that product is far below it. */
static void check_sums(mt_hazard_search *search, const mt_node *cast)
{
    const mt_graph *graph = search->graph;
    mt_dtype narrow = short_type_of(search, cast);
    const mt_node *product =
        narrow ? mt_integer_product_of(search->flow, mt_node_input(graph, cast, 0)) : NULL;
    if (!product)
        return;
    mt_hazard *hazard = mt_hazard_add(search, MT_HAZARD_INTEGER_SUMS, cast, narrow,
                                      "the i32 sums of %s go beyond %s's %s until they are scaled back",
                                      mt_hazard_label(search, product), mt_dtype_name(narrow),
                                      mt_number_text(mt_dtype_row(narrow)->max).chars);
    mt_hazard_spread_from(search, hazard, cast);
    const mt_node *scaling =
        mt_route_end(search->flow, mt_node_output(graph, cast, 0), &(mt_pattern){.goal = MT_MULTIPLIES});
    for (size_t slot = 0; scaling && slot < scaling->input_count; slot++) {
        mt_route scales = mt_route_from(search->flow, mt_node_input(graph, scaling, slot),
                                        &(mt_pattern){MT_BACKWARD, MT_MULTIPLIES});
        mt_hazard_keep_route(search, hazard, &scales);
    }
}

const mt_hazard_finder mt_find_integer_sums = {MT_CASTS, casts_integer_to_float, check_sums};

/* A single dimension is rarely beyond the range, but a product of them often is. */
static void check_count(mt_hazard_search *search, const mt_node *cast)
{
    const mt_graph *graph = search->graph;
    mt_dtype narrow = short_type_of(search, cast);
    const mt_value *count = mt_node_input(graph, cast, 0);
    const mt_node *source = mt_value_producer(graph, mt_skip_back(graph, count, MT_KEEPS_ALL | MT_CASTS));
    bool multiplies =
        mt_node_is(source, "Size") || mt_node_is(source, "ReduceProd") || mt_node_is(source, "Mul");
    if (narrow && multiplies && mt_value_is_size(graph, count))
        mt_hazard_spread_from(search,
                              mt_hazard_add(search, MT_HAZARD_ELEMENT_COUNT, cast, narrow,
                                            "'%s' counts elements, and may go beyond %s's %s", count->name,
                                            mt_dtype_name(narrow),
                                            mt_number_text(mt_dtype_row(narrow)->max).chars),
                              cast);
}

const mt_hazard_finder mt_find_element_counts = {MT_CASTS, casts_integer_to_float, check_count};
