#include "passes/rewrites/manual/integer_ranges.h"

#include "core/analysis/constant.h"
#include "core/graph/query.h"
#include "core/graph/tensor_stats.h"
#include "core/infer/infer.h"
#include "core/ops/traits.h"

#include <math.h>

#define EXACT_BELOW 0x1p53

static const mt_span everything = {-INFINITY, INFINITY}, nothing = {INFINITY, -INFINITY}, zero = {0, 0};

typedef struct {
    const mt_graph *graph; /* with the shapes that follow from the inputs alone: declarations may be stale */
    double longest;
    mt_integer_fact *facts;
} sweep;

static bool counts(mt_dtype dtype)
{
    return mt_dtype_is_integer(dtype) || dtype == MT_BOOL;
}

static mt_span type_range(mt_dtype dtype)
{
    if (dtype == MT_BOOL)
        return (mt_span){0, 1};
    return counts(dtype) ? (mt_span){mt_dtype_row(dtype)->lowest, mt_dtype_row(dtype)->max} : everything;
}

mt_span mt_integer_range(const mt_integer_fact *facts, const mt_value *value)
{
    return value && facts[value->id].known ? facts[value->id].range : type_range(mt_value_dtype(value));
}

static mt_span operand(const sweep *s, const mt_node *node, size_t slot)
{
    return mt_integer_range(s->facts, mt_node_input(s->graph, node, slot));
}

static mt_span hull(mt_span a, mt_span b)
{
    return (mt_span){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static double magnitude(mt_span a)
{
    return fmax(fabs(a.low), fabs(a.high));
}

static mt_span negated(mt_span a)
{
    return (mt_span){-a.high, -a.low};
}

static mt_span product(mt_span a, mt_span b)
{
    double p = a.low * b.low, q = a.low * b.high, r = a.high * b.low, t = a.high * b.high;
    return (mt_span){fmin(fmin(p, q), fmin(r, t)), fmax(fmax(p, q), fmax(r, t))};
}

/* The length of an operand's longest axis, or with `all` the number of its elements. */
static double extent(const sweep *s, const mt_node *node, size_t slot, bool all)
{
    const mt_value *value = mt_node_input(s->graph, node, slot);
    int32_t rank = value ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
    double result = rank != MT_RANK_UNKNOWN ? 1 : all ? EXACT_BELOW : s->longest;
    for (int32_t i = 0; i < rank; i++) {
        double size = value->type->dims[i].size < 0 ? s->longest : (double)value->type->dims[i].size;
        result = all ? fmin(result * size, EXACT_BELOW) : fmax(result, size);
    }
    return result;
}

/* How many numbers a sum has. */
static double term_count(const sweep *s, const mt_node *node)
{
    const mt_attr *attr = mt_node_attr(node, "axes");
    double axis = 0;
    if (attr && attr->kind == MT_ATTR_INTS && !attr->ref && attr->count == 1)
        axis = (double)attr->ints[0];
    else if (!mt_constant_number(s->graph, mt_node_input(s->graph, node, 1), 0, &axis))
        return extent(s, node, 0, !mt_node_has(node, MT_RUNNING));
    const mt_value *value = mt_node_input(s->graph, node, 0);
    int32_t rank = value ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
    if (!value || axis < -rank || axis >= rank)
        return s->longest;
    int64_t size = value->type->dims[((int32_t)axis + rank) % rank].size;
    return size < 0 ? s->longest : (double)size;
}

/* Quantised weights are not read: their type bounds them well enough. */
static mt_span stored_range(const mt_tensor *tensor)
{
    if (!mt_tensor_readable(tensor) || tensor->storage == MT_STORED_SPARSE ||
        mt_dtype_row(tensor->dtype)->bits <= 8)
        return everything;
    mt_range range = mt_tensor_read_range(tensor);
    return tensor->count ? (mt_span){range.min, range.max} : zero;
}

static mt_span moved(const sweep *s, const mt_node *node)
{
    const mt_attr *fill = mt_node_has(node, MT_FILLS) ? mt_node_attr(node, "value") : NULL;
    if (fill)
        return fill->kind == MT_ATTR_TENSOR && !fill->ref ? stored_range(fill->tensor) : everything;
    mt_span range = mt_node_has(node, MT_PADS) ? zero : nothing;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && mt_node_role(node, i) == MT_DATA)
            range = hull(range, operand(s, node, i));
    return range;
}

static mt_span clamped(const sweep *s, const mt_node *node)
{
    mt_span range = operand(s, node, 0);
    for (uint32_t i = 1; i < node->input_count; i++) {
        mt_span bound = operand(s, node, i);
        double (*pick)(double, double) = mt_node_role(node, i) == MT_LOWER ? fmax : fmin;
        if (node->inputs[i])
            range = (mt_span){pick(range.low, bound.low), pick(range.high, bound.high)};
    }
    return range;
}

/* Exact only for operands and results that a double holds. */
static mt_span computed(const sweep *s, const mt_node *node)
{
    mt_span a = operand(s, node, 0), b = operand(s, node, 1);
    bool binary = node->input_count == 2 && magnitude(b) < EXACT_BELOW, positive = a.low >= 0 && b.low >= 0;
    if (mt_node_has(node, MT_DIVIDES) && mt_node_role(node, 0) != MT_FACTOR && binary) /* a remainder */
        return (mt_span){positive ? 0 : -magnitude(b), magnitude(b)};
    if (magnitude(a) >= EXACT_BELOW)
        return everything;
    if (mt_node_has(node, MT_SIGNS))
        return mt_node_role(node, 0) == MT_FACTOR ? negated(a) : (mt_span){0, magnitude(a)};
    if (mt_node_has(node, MT_TOTALS))
        return product(a, (mt_span){0, term_count(s, node)});
    if (!binary)
        return everything;
    if (mt_node_has(node, MT_DIVIDES))
        return (mt_span){positive ? 0 : -magnitude(a), magnitude(a)};
    if (mt_node_has(node, MT_MULTIPLIES))
        return product(a, b);
    b = mt_node_is(node, "Sub") ? negated(b) : b;
    return mt_node_has(node, MT_ADDS) ? (mt_span){a.low + b.low, a.high + b.high} : everything;
}

static mt_span result_range(const sweep *s, const mt_node *node, size_t slot)
{
    if (*node->domain || mt_node_has(node, MT_SEQUENCES))
        return everything;
    if (mt_node_has(node, MT_MOVES))
        return slot && mt_node_has(node, MT_COPIES) ? everything : moved(s, node); /* a Dropout's mask */
    if (mt_node_has(node, MT_CASTS))
        return mt_value_dtype(mt_node_output(s->graph, node, 0)) == MT_BOOL ? everything
                                                                            : operand(s, node, 0);
    if (mt_node_has(node, MT_CLAMPS))
        return clamped(s, node);
    if (mt_node_has(node, MT_INSPECTS))
        return (mt_span){0, extent(s, node, 0, mt_node_is(node, "Size"))};
    if (mt_node_has(node, MT_COUNTS))
        return hull(operand(s, node, 0), operand(s, node, 1));
    if (mt_node_has(node, MT_DECIDES)) { /* an index along an axis, unless it hands elements on */
        bool is_index = mt_node_has(node, MT_EXTREMES)
                            ? slot == 1
                            : node->output_count == 1 && !mt_node_is(node, "Unique");
        double longest = 0;
        for (uint32_t i = 0; i < node->input_count; i++)
            longest = fmax(longest, extent(s, node, i, false));
        return is_index ? (mt_span){0, longest} : everything;
    }
    mt_span range = computed(s, node);
    return magnitude(range) < EXACT_BELOW ? range : everything;
}

static bool works_on_sizes(const sweep *s, const mt_node *node, const mt_value *result)
{
    if (mt_node_has(node, MT_INSPECTS))
        return true;
    bool sizes = mt_type_rank(result->type) <= 1 && !node->body_count && !mt_node_has(node, MT_COUNTS);
    for (uint32_t i = 0; i < node->input_count; i++)
        sizes &= !node->inputs[i] || s->facts[node->inputs[i]].is_size;
    return sizes;
}

/* A result beyond its type wraps around, and may then be any number of the type. */
static void settle(mt_integer_fact *fact, mt_dtype dtype, mt_span range)
{
    mt_span limits = type_range(dtype);
    fact->known =
        counts(dtype) && range.low <= range.high && range.low >= limits.low && range.high <= limits.high;
    fact->range = range;
}

void mt_integer_ranges(mt_arena *arena, const mt_graph *graph, mt_id_list order, double longest,
                       mt_integer_fact *facts)
{
    sweep s = {mt_infer_from_inputs_alone(arena, graph), longest, facts};
    MT_EACH_VALUE (value, graph) {
        const mt_tensor *tensor = mt_value_constant(graph, value);
        facts[value->id].is_size = tensor != NULL;
        if (tensor && counts(tensor->dtype))
            settle(&facts[value->id], tensor->dtype, stored_range(tensor));
    }
    for (size_t i = 0; i < order.count; i++) {
        const mt_node *node = mt_graph_node(graph, order.items[i]);
        for (uint32_t slot = 0; slot < node->output_count; slot++) {
            const mt_value *result = mt_node_output(graph, node, slot);
            if (!result || result->tensor)
                continue;
            facts[result->id].is_size = works_on_sizes(&s, node, result);
            if (counts(mt_value_dtype(result)) && !node->fault)
                settle(&facts[result->id], mt_value_dtype(result), result_range(&s, node, slot));
        }
    }
}
