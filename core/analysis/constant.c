#include "core/analysis/constant.h"

#include "core/analysis/match.h"
#include "core/graph/query.h"

#include <math.h>

enum { MOST_NODES = 32 };

static const mt_tensor *stored_data(const mt_graph *graph, const mt_value *value, mt_traits through)
{
    if (!value)
        return NULL;
    const mt_tensor *tensor = through & MT_OR_DEFAULT ? value->tensor : mt_value_constant(graph, value);
    const mt_node *node = !value->tensor && (through & MT_FILLS) ? mt_value_producer(graph, value) : NULL;
    const mt_attr *fill = mt_node_is(node, "ConstantOfShape") ? mt_node_attr(node, "value") : NULL;
    if (fill && fill->kind == MT_ATTR_TENSOR && !fill->ref)
        tensor = fill->tensor;
    return tensor && mt_tensor_readable(tensor) ? tensor : NULL;
}

mt_constant mt_constant_of(const mt_graph *graph, const mt_value *value, mt_traits through)
{
    value = mt_skip_back(graph, value, through & ~(MT_FILLS | MT_JOINS | MT_CHOOSES));
    const mt_tensor *tensor = stored_data(graph, value, through);
    return (mt_constant){tensor ? value : NULL, tensor};
}

/* False where the result is not defined, or the type is not known. */
static bool cast_number(mt_dtype dtype, double *number)
{
    if (mt_dtype_is_float(dtype)) {
        bool saturates = mt_dtype_row(dtype)->bits <= 8 && !(fabs(*number) <= mt_dtype_row(dtype)->max);
        *number = mt_round(dtype, *number, MT_OVERFLOW);
        return !saturates;
    }
    *number = trunc(*number);
    return mt_dtype_is_integer(dtype) && *number >= mt_dtype_row(dtype)->lowest &&
           *number <= mt_dtype_row(dtype)->max;
}

static bool find_number(const mt_graph *graph, const mt_value *value, mt_traits through, int *budget,
                        double *out)
{
    const mt_tensor *tensor = stored_data(graph, value, through);
    if (tensor) {
        *out = tensor->count == 1 ? mt_tensor_at(tensor, 0) : 0;
        return tensor->count == 1;
    }
    const mt_node *node = mt_value_producer(graph, value);
    if (!mt_node_has(node, through & MT_ANY_WAY) || mt_node_trains(graph, node) ||
        (value->slot > 0 && !mt_node_has(node, MT_PICKS)))
        return false;

    size_t found = 0;
    for (size_t slot = 0; slot < node->input_count; slot++) {
        if (mt_node_role(node, slot) != MT_DATA && !mt_node_has(node, MT_SIGNS))
            continue;
        double number;
        if (--*budget < 0 ||
            !find_number(graph, mt_node_input(graph, node, slot), through, budget, &number) ||
            (found++ && number != *out))
            return false;
        *out = number;
    }
    if (found && mt_node_has(node, MT_SIGNS))
        *out = mt_node_is(node, "Neg") ? -*out : fabs(*out);
    /* In a function that serves several types, a CastLike's is not known. */
    bool is_generic = !mt_value_dtype(value) && (through & MT_OR_DEFAULT);
    return found && (!mt_node_casts(node) || is_generic || cast_number(mt_value_dtype(value), out));
}

bool mt_constant_number(const mt_graph *graph, const mt_value *value, mt_traits through, double *out)
{
    int budget = MOST_NODES;
    double number = 0;
    if (!find_number(graph, value, through, &budget, &number))
        return false;
    *out = number;
    return true;
}
