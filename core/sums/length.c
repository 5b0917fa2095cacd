#include "core/sums/length.h"

#include "core/ops/traits.h"
#include "core/sums/forms.h"

#include <math.h>

/* These give NaN for what is not known. */

static double size_of(const mt_value *value, int64_t axis)
{
    int32_t rank = value ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
    axis += axis < 0 ? rank : 0;
    return axis >= 0 && axis < rank && value->type->dims[axis].size >= 0
               ? (double)value->type->dims[axis].size
               : (double)NAN;
}

static double size_from(const mt_value *value, int64_t first)
{
    int32_t rank = value ? mt_type_rank(value->type) : MT_RANK_UNKNOWN;
    double size = rank == MT_RANK_UNKNOWN ? (double)NAN : 1;
    for (int64_t axis = first < -rank ? 0 : first < 0 ? first + rank : first; axis < rank; axis++)
        size *= size_of(value, axis);
    return size;
}

static double product_terms(const mt_node *node, const mt_value *x, const mt_value *w)
{
    if (mt_node_is(node, "ConvTranspose"))
        return size_from(w, 2) * size_of(w, 0) / (double)mt_node_int(node, "group", 1);
    if (mt_node_has(node, MT_CONVOLVES))
        return size_from(w, 1);
    return fmax(size_of(x, mt_node_int(node, "transA", 0) ? -2 : -1),
                size_of(w, mt_node_int(node, "transB", 0) ? -1 : -2));
}

static double axes_terms(const mt_graph *graph, const mt_node *node, const mt_value *x)
{
    const mt_attr *attr = mt_node_attr(node, "axes");
    const mt_value *operand = mt_node_input(graph, node, 1);
    const mt_tensor *axes = mt_value_constant(graph, operand);
    size_t count = attr && attr->kind == MT_ATTR_INTS ? attr->count : axes ? axes->count : 0;
    if (operand && !axes)
        return NAN;
    if (!count)
        return mt_node_int(node, "noop_with_empty_axes", 0) ? 1 : size_from(x, 0);
    double terms = 1;
    for (size_t i = 0; i < count && (!axes || i < axes->count); i++)
        terms *= size_of(x, axes ? mt_tensor_int_at(axes, i) : attr->ints[i]);
    return terms;
}

static double terms_of(const mt_graph *graph, const mt_node *node)
{
    const mt_value *x = mt_node_input(graph, node, 0);
    if (mt_node_has_references(node))
        return NAN;
    if (mt_node_has(node, MT_PRODUCT))
        return product_terms(node, x, mt_node_input(graph, node, 1));
    if (mt_node_has(node, MT_SOFTMAX))
        return mt_node_opset(graph, node) >= MT_FIRST_WITH_ONE_SOFTMAX_AXIS
                   ? size_of(x, mt_node_int(node, "axis", -1))
                   : size_from(x, mt_node_int(node, "axis", 1));
    if (!mt_node_has(node, MT_POOLS))
        return axes_terms(graph, node, x);
    const mt_attr *kernel = mt_node_attr(node, "kernel_shape");
    double terms = kernel ? 1 : size_from(x, 2);
    for (size_t i = 0; kernel && kernel->kind == MT_ATTR_INTS && i < kernel->count; i++)
        terms *= (double)kernel->ints[i];
    return terms;
}

static bool sums_raw_exponentials(const mt_node *node)
{
    return mt_sum_form_of(node)->term == MT_TERM_EXP && !mt_node_has(node, MT_SOFTMAX);
}

bool mt_sum_is_long(const mt_backend *backend, const mt_graph *graph, const mt_node *node, mt_dtype dtype)
{
    const mt_narrow_sum *sum = mt_backend_narrow_sum(backend, node, dtype);
    if (!sum || !mt_sum_is_known(node) || mt_backend_falls_back(backend, graph, node))
        return false;
    const mt_dtype_info *type = mt_dtype_row(dtype);
    double terms = terms_of(graph, node), most = ldexp(1, type->mantissa_bits);
    if (mt_node_has(node, MT_SOFTMAX)) {   /* no term is above 1, so only each lane's share counts */
        unsigned lanes = sum->lanes(2, 1); /* the fewest */
        return isnan(terms) ? lanes == 1 : terms > fmin(most * lanes, type->max);
    }
    return !(terms <= most) || (dtype == MT_F16 && sums_raw_exponentials(node));
}

const char *mt_long_sum_text(mt_arena *arena, const mt_backend *backend, const mt_graph *graph,
                             const mt_node *node, mt_dtype dtype)
{
    double terms = terms_of(graph, node);
    const char *what = sums_raw_exponentials(node) ? "its exponentials"
                       : isnan(terms)              ? "its terms, whose number the file does not fix,"
                                                   : mt_arena_printf(arena, "its %.0f terms", terms);
    return mt_arena_printf(arena, "%s adds up %s in %s", backend->name, what, mt_dtype_name(dtype));
}
