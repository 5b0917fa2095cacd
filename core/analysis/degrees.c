#include "core/analysis/degrees.h"

#include "core/analysis/constant.h"
#include "core/ops/schema.h"

#include <math.h>
#include <pthread.h>

#define MS "com.microsoft"
enum { MOST_OPERANDS = 6, MOST_POWER = 4 };

typedef struct {
    const char *domain, *ops;
    mt_degree degrees[MOST_OPERANDS];
    double epsilon;
    size_t sum; /* the output that holds the sum of the absorbed operands, or 0 */
} row;

/* clang-format off */
#define NONE {MT_DEGREE_NONE, 0}
#define SHARED {MT_DEGREE_SHARED, 1}
#define CARRIED {MT_DEGREE_CARRIED, 1}
#define ABSORBED {MT_DEGREE_ABSORBED, 1}

static const row rows[] = {
    {"", "LayerNormalization RMSNormalization SimplifiedLayerNormalization GroupNormalization "
         "InstanceNormalization", {ABSORBED, CARRIED, SHARED}, 1e-5},
    {"", "BatchNormalization", {ABSORBED, CARRIED, SHARED, ABSORBED, {MT_DEGREE_ABSORBED, 2}}, 1e-5},
    {MS, "SkipLayerNormalization", {ABSORBED, ABSORBED, CARRIED, SHARED, ABSORBED}, 1e-12, .sum = 3},
    {MS, "SkipSimplifiedLayerNormalization", {ABSORBED, ABSORBED, CARRIED, ABSORBED}, 1e-12, .sum = 3},
    {MS, "GroupNorm", {ABSORBED}, 1e-5}, /* an activation may follow the gain */
    {MS, "SkipGroupNorm", {ABSORBED, NONE, NONE, ABSORBED, ABSORBED}, 1e-5, .sum = 1},
    {"", "LpNormalization Sign ArgMax ArgMin Hardmax NonZero", {ABSORBED}},
    {"", "ReduceL1 ReduceL2 MaxUnpool Col2Im DFT RotaryEmbedding", {SHARED}},
    {MS, "RotaryEmbedding", {SHARED}},
    {"", "Mod", {SHARED, SHARED}},
    {"", "ReduceSumSquare", {{MT_DEGREE_CARRIED, 2}}},
    {MS, "MatMulNBits", {CARRIED, NONE, CARRIED, NONE, NONE, SHARED}},
    {MS, "GatherBlockQuantized", {NONE, NONE, CARRIED}},
};
/* clang-format on */

static const row *by_op[MT_OP_LIMIT];
static pthread_once_t indexed = PTHREAD_ONCE_INIT;

static void index_rows(void)
{
    for (size_t i = 0; i < MT_COUNT(rows); i++)
        for (const char *names = rows[i].ops; *names;)
            by_op[mt_op_index(mt_op_take_name(rows[i].domain, &names))] = &rows[i];
}

static const row *row_of(const mt_node *node)
{
    const mt_op *op = mt_op_first_version_of(node);
    pthread_once(&indexed, index_rows);
    return op ? by_op[mt_op_index(op)] : NULL;
}

/* A fill or a limit in an attribute would not follow, nor would what a call supplies. */
static bool has_fixed_number(const mt_node *node)
{
    for (size_t i = 0; i < node->attr_count; i++) {
        const mt_attr *attr = &node->attrs[i];
        if (attr->ref ||
            (attr->kind == MT_ATTR_FLOAT && attr->f != 0 && mt_node_has(node, MT_PADS | MT_CLAMPS)))
            return true;
    }
    return mt_node_float(node, "extrapolation_value", 0) != 0;
}

static bool gives_statistics(const mt_graph *graph, const mt_node *node, const row *known)
{
    for (size_t slot = 1; mt_node_has(node, MT_NORMALISES) && slot < node->output_count; slot++) {
        const mt_value *output = mt_node_output(graph, node, slot);
        if (output && mt_value_is_used(output) && !(known && slot == known->sum))
            return true;
    }
    return false;
}

static mt_degree degree_of_power(const mt_graph *graph, const mt_node *node)
{
    double power = mt_node_role(node, 0) == MT_RADICAND ? 0.5 : -1;
    if (mt_node_role(node, 1) == MT_EXPONENT &&
        !mt_constant_number(graph, mt_node_input(graph, node, 1), MT_ANY_WAY, &power))
        return (mt_degree)NONE;
    bool is_exact = power != 0 && fabs(power) <= MOST_POWER && 2 * power == round(2 * power);
    return is_exact ? (mt_degree){MT_DEGREE_CARRIED, power} : (mt_degree)NONE;
}

static mt_degree degree_by_meaning(const mt_graph *graph, const mt_node *node, size_t slot)
{
    mt_traits traits = mt_meaning_of(node)->traits;
    mt_operand_role role = mt_node_role(node, slot);
    if (traits & (MT_SEQUENCES | MT_ON_CODES | MT_UNDESCRIBED))
        return (mt_degree)NONE;
    if (traits & MT_COMPARES)
        return (mt_degree)ABSORBED;
    if (traits & MT_POWERS)
        return slot == 0 ? degree_of_power(graph, node) : (mt_degree)NONE;
    if (role == MT_DATA || (traits & MT_CLAMPS) || (role == MT_TERM && (traits & (MT_ADDS | MT_PRODUCT))) ||
        (slot == 0 && (traits & (MT_SIGNS | MT_RECTIFIES | MT_EXTREMES | MT_TOTALS | MT_INTERPOLATES))))
        return (mt_degree)SHARED;
    if ((traits & (MT_MULTIPLIES | MT_DIVIDES | MT_PRODUCT)) && !(traits & MT_ADDS) &&
        (role == MT_FACTOR || role == MT_DIVISOR))
        return (mt_degree){MT_DEGREE_CARRIED, role == MT_FACTOR ? 1 : -1};
    return (mt_degree)NONE;
}

mt_degree mt_degree_of(const mt_graph *graph, const mt_node *node, size_t slot)
{
    const row *known = row_of(node);
    if (mt_node_ignores_elements(node, slot))
        return (mt_degree){MT_DEGREE_UNREAD, 0};
    if (node->fault || has_fixed_number(node) || gives_statistics(graph, node, known))
        return (mt_degree)NONE;
    if (known)
        return slot < MOST_OPERANDS ? known->degrees[slot] : (mt_degree)NONE;
    return degree_by_meaning(graph, node, slot);
}

const mt_value *mt_absorbed_sum(const mt_graph *graph, const mt_node *node)
{
    const row *known = row_of(node);
    return known && known->sum ? mt_node_output(graph, node, known->sum) : NULL;
}

double mt_absorbing_epsilon(const mt_node *node)
{
    const row *known = row_of(node);
    return known && known->epsilon ? mt_node_float(node, "epsilon", (float)known->epsilon) : 0;
}
