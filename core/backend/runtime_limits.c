#include "core/backend/runtime_limits.h"

#include "core/graph/query.h"

#include <string.h>

enum { FOLDED_STEPS = 4 }; /* how many nodes in a row its optimiser is expected to fold away */

#define REMOVED_FIRST "Identity Dropout"

static const mt_value *source_of_input(const mt_graph *graph, const mt_node *node, size_t slot)
{
    const mt_value *value = node ? mt_node_input(graph, node, slot) : NULL;
    for (int steps = 0;
         steps < FOLDED_STEPS && mt_node_is_any(mt_value_producer(graph, value), REMOVED_FIRST); steps++)
        value = mt_node_input(graph, mt_value_producer(graph, value), 0);
    return value;
}

static const mt_node *producer_of_input(const mt_graph *graph, const mt_node *node, size_t slot)
{
    return mt_value_producer(graph, source_of_input(graph, node, slot));
}

static const mt_node *before_cast(const mt_graph *graph, const mt_node *node)
{
    return mt_node_is(node, "Cast") ? producer_of_input(graph, node, 0) : node;
}

static bool reduces(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return strcmp(mt_node_string(node, "reduction", "none"), "none") != 0;
}

static bool gives_scores(const mt_graph *graph, const mt_node *node)
{
    return mt_node_output(graph, node, 3) != NULL;
}

static bool gives_integers(const mt_graph *graph, const mt_node *node)
{
    return mt_dtype_is_integer(mt_value_dtype(mt_node_output(graph, node, 0)));
}

/* The axis that becomes `axis` in a run of Transposes, which it merges. Negative if a `perm` is unsound. */
static int64_t source_axis(const mt_graph *graph, const mt_node *node, int64_t rank, int64_t axis)
{
    for (int steps = 0; steps < FOLDED_STEPS && mt_node_is(node, "Transpose") && axis >= 0; steps++) {
        const mt_attr *perm = mt_node_attr(node, "perm");
        if (perm && (perm->kind != MT_ATTR_INTS || perm->ref || perm->count != rank))
            return -1;
        axis = perm ? perm->ints[axis] : rank - 1 - axis;
        axis = axis < rank ? axis : -1;
        node = before_cast(graph, producer_of_input(graph, node, 0));
    }
    return axis;
}

/* Whether the first axis goes to one of the last two places, and the others keep their order. */
static bool moves_batch_inwards(const mt_graph *graph, const mt_node *transpose)
{
    const mt_attr *perm = mt_node_attr(transpose, "perm");
    int64_t rank = perm && perm->kind == MT_ATTR_INTS ? perm->count : 0;
    for (int64_t axis = 0; axis < rank - 2; axis++)
        if (source_axis(graph, transpose, rank, axis) != axis + 1)
            return false;
    return rank > 2;
}

static int32_t declared_rank(const mt_value *value)
{
    return value && (value->declared || value->tensor) ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
}

/* It inlines functions, and an If whose condition is a constant, before it fuses. So a pattern may cross
 * their edges. */
static bool may_be_inlined(const mt_graph *graph, const mt_value *value)
{
    const mt_scope *scope = value ? mt_graph_scope(graph, value->scope) : NULL;
    const mt_node *owner = scope ? mt_graph_node(graph, scope->owner) : NULL;
    if (mt_node_is(owner, "If"))
        return mt_value_constant(graph, mt_node_input(graph, owner, 0)) != NULL;
    return scope && scope->kind == MT_SCOPE_FUNCTION;
}

/* A scaling by a constant becomes an attribute of the product. */
static bool is_folded_away(const mt_graph *graph, const mt_node *node, size_t slot)
{
    double factor;
    if (mt_node_is_any(node, "Mul Div"))
        return mt_value_scalar(graph, mt_node_input(graph, node, slot == 0), &factor);
    return slot == 0 && mt_node_is_any(node, "Cast " REMOVED_FIRST);
}

/* Its own inference knows fewer ranks than ours, so only those that the file declares count. */
static bool reaches_uneven_product(const mt_graph *graph, const mt_value *value, int steps)
{
    if (may_be_inlined(graph, value) && value->output_count)
        return true;
    for (size_t i = 0; value && i < value->use_count; i++) {
        const mt_node *reader = mt_graph_node(graph, value->uses[i].node);
        if (reader->callee)
            return true;
        int32_t rank = declared_rank(mt_node_input(graph, reader, 0));
        if (mt_node_is(reader, "MatMul") &&
            (rank == MT_RANK_UNKNOWN || rank != declared_rank(mt_node_input(graph, reader, 1))))
            return true;
        if (steps && is_folded_away(graph, reader, value->uses[i].slot) &&
            reaches_uneven_product(graph, mt_node_output(graph, reader, 0), steps - 1))
            return true;
    }
    return false;
}

static bool turns_batch_for_product(const mt_graph *graph, const mt_node *node)
{
    return moves_batch_inwards(graph, node) && !mt_value_constant(graph, mt_node_input(graph, node, 0)) &&
           reaches_uneven_product(graph, mt_node_output(graph, node, 0), FOLDED_STEPS);
}

/* All are limits of f16. */
static const struct {
    const char *op;
    const char *operand;                                         /* the one that is refused; NULL for all */
    bool (*applies)(const mt_graph *graph, const mt_node *node); /* NULL for always */
} limits[] = {
    /* No kernel, and casting around the f32 one does not help. */
    {"BlackmanWindow"},
    {"EyeLike"},
    {"HammingWindow"},
    {"HannWindow"},
    {"MelWeightMatrix"},
    {"OneHot", "indices"},
    {"OneHot", "depth"},
    {"RandomNormal"},
    {"RandomNormalLike", "output"},
    {"RandomUniform"},
    {"RandomUniformLike", "output"},
    /* These load, and then fail when they run. */
    {"Attention", NULL, gives_scores},
    {"ScatterElements", NULL, reduces},
    {"ScatterND", NULL, reduces},
    /* Version 1.24 truncates where it should round, and fuses it into a QLinearConcat that it then refuses.
     */
    {"QuantizeLinear", NULL, gives_integers},
    /* It begins to fuse this with the MatMul, gives up half-way if their ranks may differ, and crashes. */
    {"Transpose", NULL, turns_batch_for_product},
};

bool mt_runtime_refuses(const mt_graph *graph, const mt_node *node, const mt_formal *formal, mt_dtype dtype)
{
    for (size_t i = 0; dtype == MT_F16 && i < MT_COUNT(limits); i++) {
        if (limits[i].op[0] != node->op[0] || !mt_node_is(node, limits[i].op))
            continue;
        if ((!limits[i].operand || strcmp(limits[i].operand, formal->name) == 0) &&
            (!limits[i].applies || limits[i].applies(graph, node)))
            return true;
    }
    return false;
}

/* The Sub of (x - mean(x)) / sqrt(...), if `node` is that Div. */
static const mt_node *centring_of(const mt_graph *graph, const mt_node *node)
{
    const mt_node *div = before_cast(graph, node);
    if (!mt_node_is(div, "Div") || !mt_node_is(producer_of_input(graph, div, 1), "Sqrt"))
        return NULL;
    const mt_node *sub = before_cast(graph, producer_of_input(graph, div, 0));
    return mt_node_is(sub, "Sub") && mt_node_is(producer_of_input(graph, sub, 1), "ReduceMean") ? sub : NULL;
}

bool mt_runtime_misfuses(const mt_graph *graph, const mt_node *node)
{
    enum { FIRST_WITH_LAYER_NORM = 17 };
    if (!mt_node_is(node, "Add") || mt_node_opset(graph, node) < FIRST_WITH_LAYER_NORM)
        return false;
    mt_dtype dtype = mt_value_dtype(mt_node_output(graph, node, 0));
    for (size_t way = 0; way < 4; way++) { /* either operand of the Add, and of the Mul */
        const mt_node *mul = producer_of_input(graph, node, way / 2);
        const mt_node *sub =
            mt_node_is(mul, "Mul") ? centring_of(graph, producer_of_input(graph, mul, way % 2)) : NULL;
        if (!sub)
            continue;
        const mt_value *data = source_of_input(graph, sub, 0);
        const mt_node *entry = mt_value_producer(graph, data);
        bool may_hide_a_cast =
            entry ? entry->callee != MT_NONE : may_be_inlined(graph, data) && data->is_input;
        return may_hide_a_cast || mt_value_dtype(data) != dtype ||
               (mt_node_is(entry, "Cast") && mt_value_dtype(mt_node_input(graph, entry, 0)) != dtype);
    }
    return false;
}

/* The one node that reads the output, past Casts and the like; NULL if there is not exactly one. */
static const mt_node *sole_reader(const mt_graph *graph, const mt_node *node)
{
    for (int steps = 0; steps < FOLDED_STEPS; steps++) {
        const mt_value *output = mt_node_output(graph, node, 0);
        node = output && output->use_count == 1 ? mt_graph_node(graph, output->uses[0].node) : NULL;
        if (!mt_node_is_any(node, "Cast " REMOVED_FIRST))
            break;
    }
    return node;
}

bool mt_runtime_misfuses_square(const mt_graph *graph, const mt_node *node)
{
    static const char *const rest[] = {"ReduceMean", "Add", "Sqrt", "Div", "Mul"};
    const mt_value *exponent = mt_node_is(node, "Pow") ? mt_node_input(graph, node, 1) : NULL;
    double power;
    if (!exponent || mt_value_dtype(exponent) != MT_F16 ||
        mt_value_dtype(mt_node_input(graph, node, 0)) != MT_F16 ||
        !mt_value_scalar(graph, exponent, &power) || power != 2)
        return false;
    int32_t rank = mt_type_rank(exponent->type); /* the exponent must not add dimensions */
    if (rank > 1 && rank > mt_type_rank(mt_node_input(graph, node, 0)->type))
        return false;
    for (size_t i = 0; i < MT_COUNT(rest); i++) {
        node = sole_reader(graph, node);
        if (!mt_node_is(node, rest[i]))
            return false;
    }
    return true;
}
