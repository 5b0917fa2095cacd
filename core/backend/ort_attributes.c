/* Attributes that the standard allows, and that a kernel of ONNX Runtime 1.24 refuses as it is made. Each was
 * seen in a run. */
#include "core/backend/ort_optimiser.h"
#include "core/graph/query.h"

#include <string.h>
#include <strings.h>

enum { FIRST_WITH_LINEAR_GRID = 20 };

/* ---- The recurrent operators */

static bool clips_to_nothing(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_float(node, "clip", 1) <= 0;
}

static bool has_batch_first(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_int(node, "layout", 0) != 0;
}

static bool lacks_hidden_size(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return !mt_node_attr(node, "hidden_size");
}

static bool is_activation(const char *name, int (*compare)(const char *, const char *))
{
    static const char *const names[] = {
        "Relu",       "Tanh",        "Sigmoid", "Affine",   "LeakyRelu", "ThresholdedRelu",
        "ScaledTanh", "HardSigmoid", "Elu",     "Softsign", "Softplus"};
    for (size_t i = 0; i < MT_COUNT(names); i++)
        if (compare(name, names[i]) == 0)
            return true;
    return false;
}

/* A plain RNN minds the letter case, and in one direction it takes two names and reads the first. */
static bool has_odd_activations(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    const mt_attr *given = mt_node_attr(node, "activations"), *direction = mt_node_attr(node, "direction");
    if (!given || given->kind != MT_ATTR_STRINGS || !given->count || (direction && direction->ref))
        return false;
    bool is_plain = mt_node_is(node, "RNN");
    size_t needed = is_plain ? 1 : mt_node_is(node, "GRU") ? 2 : 3;
    if (strcmp(mt_node_string(node, "direction", ""), "bidirectional") == 0)
        needed *= 2;
    if (given->count != needed && !(is_plain && given->count == 2))
        return true;
    for (size_t i = 0; i < needed; i++)
        if (!is_activation(given->strings[i].chars, is_plain ? strcmp : strcasecmp))
            return true;
    return false;
}

/* ---- The rest */

static bool has_mode_of_other_opset(const mt_graph *graph, const mt_node *node)
{
    const char *mode = mt_node_string(node, "mode", "nearest");
    if (strcmp(mode, "nearest") == 0)
        return false;
    bool is_old_name = strcmp(mode, "bilinear") == 0 || strcmp(mode, "bicubic") == 0;
    return is_old_name == (mt_node_opset(graph, node) >= FIRST_WITH_LINEAR_GRID);
}

static bool inverts_one_side(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    return mt_node_int(node, "inverse", 0) && mt_node_int(node, "onesided", 0);
}

static bool has_high_order(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    int64_t order = mt_node_int(node, "p", 2);
    return order != 1 && order != 2;
}

static bool pads_a_whole_window(const mt_graph *graph, const mt_node *node)
{
    (void)graph;
    const mt_attr *pads = mt_node_attr(node, "pads"), *kernel = mt_node_attr(node, "kernel_shape");
    if (!pads || !kernel || kernel->kind != MT_ATTR_INTS || pads->kind != MT_ATTR_INTS ||
        pads->count != 2 * kernel->count)
        return false;
    for (size_t i = 0; i < pads->count; i++)
        if (pads->ints[i] >= kernel->ints[i % kernel->count])
            return true;
    return false;
}

/* clang-format off */
#define RECURRENT(op) \
    {op, has_batch_first, "has the batch first, by its 'layout'"}, \
    {op, lacks_hidden_size, "has no 'hidden_size'"}, \
    {op, has_odd_activations, "has 'activations' that are too few, too many, or not spelt as in the standard"}
#define GATED(op) RECURRENT(op), {op, clips_to_nothing, "has a 'clip' that is not above 0"}
#define POOL(op) {op, pads_a_whole_window, "has padding as wide as its kernel"}
/* clang-format on */

const mt_attr_limit mt_ort_attr_limits[] = {
    RECURRENT("RNN"),
    GATED("GRU"),
    GATED("LSTM"),
    POOL("AveragePool"),
    POOL("LpPool"),
    POOL("MaxPool"),
    {"DFT", inverts_one_side, "is both 'inverse' and 'onesided'"},
    {"GridSample", has_mode_of_other_opset,
     "has a 'mode' that its opset lacks: linear and cubic were bilinear and bicubic before 20"},
    {"LpNormalization", has_high_order, "has a 'p' other than 1 or 2"},
    {0},
};
