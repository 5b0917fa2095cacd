/* Hazards that begin at a number in an attribute, which a kernel rounds to the type of its data. */
#include "passes/hazards/search.h"

#include "core/numeric/scan.h"
#include "core/ops/schema.h"

#include <math.h>

/* The type in which a normalisation is told to add up, if that is a half type. */
static mt_dtype half_stash_of(const mt_node *node)
{
    mt_dtype stash = mt_dtype_from_onnx(mt_node_int(node, "stash_type", MT_F32));
    return mt_dtype_is_half(stash) ? stash : MT_UNKNOWN;
}

/* ---- Epsilons */

static bool has_epsilon(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_attr(node, "epsilon") || mt_node_attr(node, "min");
}

/* The attribute with which the node keeps a divisor from zero, in the type of its input. Operators with a
 * `stash_type`, and runtimes' fused ones, add their epsilon in f32. */
static const char *epsilon_attribute(const mt_flow *flow, const mt_node *node)
{
    if (mt_node_has(node, MT_CLAMPS))
        return mt_guarded_by(flow, node) ? "min" : NULL;
    const mt_op *op = *node->domain ? NULL : mt_op_of(flow->graph, node);
    return op && (!mt_op_attribute(op, "stash_type") || half_stash_of(node)) ? "epsilon" : NULL;
}

static void check_epsilon(mt_hazard_search *search, const mt_node *node)
{
    mt_dtype narrow = mt_judged_dtype(search, mt_node_input(search->graph, node, 0));
    const char *name = narrow ? epsilon_attribute(search->flow, node) : NULL;
    double epsilon = name ? mt_node_float(node, name, 0) : 0;
    if (epsilon <= 0 || !mt_underflows(narrow, epsilon))
        return;
    mt_hazard *hazard = mt_hazard_add(
        search, MT_HAZARD_EPSILON, node, narrow, "%s %s of %s becomes 0 in %s, so a flat input gives 0/0",
        name, mt_number_text(epsilon).chars, mt_hazard_label(search, node), mt_dtype_name(narrow));
    if (mt_node_has(node, MT_CLAMPS))
        mt_hazard_spread_from(search, hazard, node);
    else
        mt_hazard_keep(search, hazard, node);
}

const mt_hazard_finder mt_find_epsilon_attributes = {MT_NORMALISES | MT_CLAMPS, has_epsilon, check_epsilon};

/* ---- The type of a normalisation's sums */

static bool stashes_in_f16(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return half_stash_of(node) == MT_F16;
}

/* No conversion changes the attribute, so this is a hazard of the model as it is. */
static void check_stash(mt_hazard_search *search, const mt_node *node)
{
    if (!search->target)
        mt_hazard_keep(search,
                       mt_hazard_add(search, MT_HAZARD_STASH, node, MT_F16,
                                     "the stash_type of %s is f16, where a square overflows from 256 on",
                                     mt_hazard_label(search, node)),
                       node);
}

const mt_hazard_finder mt_find_stashes = {MT_NORMALISES, stashes_in_f16, check_stash};

/* ---- The fill of a Pad before opset 11 */

static bool has_fill(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_float(node, "value", 0) != 0;
}

static void check_fill(mt_hazard_search *search, const mt_node *node)
{
    mt_dtype narrow = mt_judged_half(search, node);
    double fill = mt_node_float(node, "value", 0);
    if (narrow && isfinite(fill) && mt_overflows(narrow, fabs(fill)))
        mt_hazard_spread_from(
            search,
            mt_hazard_add(search, MT_HAZARD_FILL, node, narrow, "%s pads with %s, beyond %s's range",
                          mt_hazard_label(search, node), mt_number_text(fill).chars, mt_dtype_name(narrow)),
            node);
}

const mt_hazard_finder mt_find_fills = {MT_PADS, has_fill, check_fill};
