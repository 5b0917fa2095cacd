#include "core/ops/revisions.h"

#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/ops/schema.h"

#include <string.h>

/* An infinity gave NaN, and now gives the largest value. round_mode is for e8m0 alone, a new type. */
static bool keeps_infinity_as_nan(const mt_graph *graph, const mt_node *node)
{
    mt_dtype to = mt_value_dtype(mt_node_output(graph, node, 0));
    return (to != MT_E4M3FNUZ && to != MT_E5M2FNUZ) || !mt_node_int(node, "saturate", 1);
}

static bool counts_in_f32(const mt_graph *graph, const mt_node *node)
{
    return mt_node_int(node, "stash_type", MT_F32) == MT_F32 ||
           !mt_dtype_is_half(mt_value_dtype(mt_node_input(graph, node, 0)));
}

/* A shift by the type's width or more was undefined. */
static bool shifts_within_width(const mt_graph *graph, const mt_node *node)
{
    const mt_tensor *amounts = mt_value_constant(graph, mt_node_input(graph, node, 1));
    if (!amounts)
        return false;
    mt_range range = mt_tensor_read_range(amounts);
    return mt_range_peak(&range) < mt_dtype_row(amounts->dtype)->bits;
}

/* Floats had no remainder with the divisor's sign. */
static bool is_old_remainder(const mt_graph *graph, const mt_node *node)
{
    return mt_node_int(node, "fmod", 0) || mt_dtype_is_integer(mt_value_dtype(mt_node_input(graph, node, 0)));
}

static bool orders_depth_first(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return strcmp(mt_node_string(node, "mode", "DCR"), "DCR") == 0;
}

static bool multiplies_a_matrix(const mt_graph *graph, const mt_node *node)
{
    const mt_value *first = mt_node_input(graph, node, 0);
    return first && mt_type_rank(first->type) == 2;
}

static bool has_old_coefficients(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_float(node, "alpha", 0) == MT_OLD_HAMMING_ALPHA &&
           mt_node_float(node, "beta", 0) == MT_OLD_HAMMING_BETA;
}

/* An empty list of axes now means all. */
static bool has_old_epsilon_and_axes(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    const mt_attr *axes = mt_node_attr(node, "axes");
    return mt_node_float(node, "epsilon", 1e-9F) == 1e-9F && (!axes || axes->count);
}

/* Older runtimes take a reduction that they do not know for "none". */
static bool takes_no_mean(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return strcmp(mt_node_string(node, "reduction", "none"), "mean") != 0;
}

/* A row answers for the attributes that its version added, too. */
static const struct revision {
    int since;
    const char *op;
    bool (*as_before)(const mt_graph *graph, const mt_node *node);
} revisions[] = {
    {24, "Cast", keeps_infinity_as_nan},
    {24, "CastLike", keeps_infinity_as_nan},
    {27, "Range", counts_in_f32},
    {28, "BitShift", shifts_within_width},
    {28, "Mod", is_old_remainder},
    {28, "SpaceToDepth", orders_depth_first},
    {29, "Gemm", multiplies_a_matrix},
    {29, "HammingWindow", has_old_coefficients},
    {29, "MeanVarianceNormalization", has_old_epsilon_and_axes},
    {29, "ScatterElements", takes_no_mean},
    {29, "ScatterND", takes_no_mean},
};

static bool uses_new_attribute(const mt_node *node, const mt_op *old, const mt_op *new)
{
    for (size_t i = 0; i < node->attr_count; i++)
        if (mt_op_attribute(new, node->attrs[i].name) && !mt_op_attribute(old, node->attrs[i].name))
            return true;
    return false;
}

static bool is_as_before(const mt_graph *graph, const mt_node *node, const mt_op *old, const mt_op *new)
{
    if (new->since > MT_REVISIONS_KNOWN)
        return false;
    if (mt_node_has_references(node))
        return false;
    for (const struct revision *row = revisions; row < revisions + MT_COUNT(revisions); row++)
        if (row->since == new->since && strcmp(row->op, new->name) == 0)
            return row->as_before(graph, node);
    return !uses_new_attribute(node, old, new);
}

bool mt_node_means_same_at(const mt_graph *graph, const mt_node *node, int64_t opset)
{
    const mt_op *own = mt_op_of(graph, node), *op = mt_op_find("", node->op, opset);
    while (op && op != own) {
        const mt_op *next = mt_op_next_version(op);
        if (!next || !is_as_before(graph, node, op, next))
            return false;
        op = next;
    }
    return op == own;
}
