/* Attributes that the standard allows, and that a kernel of ONNX Runtime 1.24 refuses as it is made. */
#include "core/backend/ort_optimiser.h"
#include "core/graph/query.h"

#include <string.h>

enum { FIRST_WITH_LINEAR_GRID = 20 };

bool mt_ort_refuses_clip(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_is_any(node, "GRU LSTM") && mt_node_float(node, "clip", 1) <= 0;
}

bool mt_ort_refuses_grid_mode(const mt_graph *graph, const mt_node *node)
{
    const char *mode = mt_node_is(node, "GridSample") ? mt_node_string(node, "mode", "nearest") : "nearest";
    if (strcmp(mode, "nearest") == 0)
        return false;
    bool is_old_name = strcmp(mode, "bilinear") == 0 || strcmp(mode, "bicubic") == 0;
    return is_old_name == (mt_node_opset(graph, node) >= FIRST_WITH_LINEAR_GRID);
}

bool mt_ort_refuses_norm_order(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    int64_t order = mt_node_is(node, "LpNormalization") ? mt_node_int(node, "p", 2) : 2;
    return order != 1 && order != 2;
}

bool mt_ort_refuses_pool_padding(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    const mt_attr *pads =
        mt_node_is_any(node, "AveragePool LpPool MaxPool") ? mt_node_attr(node, "pads") : NULL;
    const mt_attr *kernel = pads ? mt_node_attr(node, "kernel_shape") : NULL;
    if (!kernel || kernel->kind != MT_ATTR_INTS || pads->kind != MT_ATTR_INTS ||
        pads->count != 2 * kernel->count)
        return false;
    for (size_t i = 0; i < pads->count; i++)
        if (pads->ints[i] >= kernel->ints[i % kernel->count])
            return true;
    return false;
}
