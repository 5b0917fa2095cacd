/* From opset 19 on, ONNX Runtime 1.24 takes the padding at the end of axis i of an AveragePool from
 * pads[2i + 1]. Where that is too little and the padding counts, it divides by too few elements. */
#include "core/backend/ort_optimiser.h"
#include "core/graph/build.h"
#include "core/graph/query.h"

#include <string.h>

enum { FIRST_MISCOUNTING = 19, MOST_AXES = 3 };

/* Gives the number of axes, or 0 if the padding is not known. */
static size_t padding_of(const mt_graph *graph, const mt_node *node, int64_t pads[2 * MOST_AXES])
{
    const mt_attr *kernel = mt_node_attr(node, "kernel_shape");
    const mt_value *input = mt_node_input(graph, node, 0);
    size_t axes = input && kernel && kernel->count <= MOST_AXES ? kernel->count : 0;
    bool is_same = strcmp(mt_node_string(node, "auto_pad", ""), "SAME_UPPER") == 0;
    for (size_t i = 0; i < axes; i++) {
        int64_t width = mt_node_int_at(node, "kernel_shape", i, 0),
                stride = mt_node_int_at(node, "strides", i, 1);
        bool has_shape = mt_type_rank(input->type) == (int32_t)axes + 2;
        int64_t size = stride == 1 ? 1 : has_shape ? input->type->dims[i + 2].size : -1;
        if (is_same && (size < 1 || stride < 1 || width < 1 || mt_node_int_at(node, "dilations", i, 1) != 1))
            return 0;
        int64_t total = is_same ? width - 1 - (size - 1) % stride : 0;
        pads[i] = !is_same ? mt_node_int_at(node, "pads", i, 0) : total > 0 ? total / 2 : 0;
        pads[axes + i] = !is_same    ? mt_node_int_at(node, "pads", axes + i, 0)
                         : total > 0 ? total - total / 2
                                     : 0;
    }
    return axes;
}

bool mt_ort_miscounts_padding(const mt_graph *graph, const mt_node *node)
{
    if (!mt_node_is(node, "AveragePool") || !mt_node_int(node, "count_include_pad", 0) ||
        mt_node_int(node, "ceil_mode", 0) || mt_node_opset(graph, node) < FIRST_MISCOUNTING)
        return false;
    int64_t pads[2 * MOST_AXES];
    size_t axes = padding_of(graph, node, pads);
    for (size_t i = 0; i < axes; i++)
        if (pads[2 * i + 1] < pads[axes + i])
            return true;
    return false;
}

void mt_ort_pad_before_pool(mt_edit *edit, mt_node_id id)
{
    const mt_node *node = mt_graph_node(mt_edit_draft(edit), id);
    int64_t pads[2 * MOST_AXES], all[2 * (2 + MOST_AXES)] = {0};
    size_t axes = padding_of(mt_edit_draft(edit), node, pads);
    memcpy(all + 2, pads, axes * sizeof *pads);
    memcpy(all + 4 + axes, pads + axes, axes * sizeof *pads);
    mt_value_id input = node->inputs[0];
    mt_place place = mt_edit_before(edit, id);
    mt_value_id amounts =
        mt_build_constant(edit, place, "pads", mt_tensor_ints(mt_edit_arena(edit), 2 * (2 + axes), all));
    mt_edit_set_input(edit, id, 0,
                      mt_build_op(edit, place, "Pad", MT_IDS(input, amounts), MT_NO_ATTRS, "padded"));
    mt_edit_remove_attr(edit, id, "pads");
    mt_edit_remove_attr(edit, id, "auto_pad");
}
