#include "core/sums/window.h"

#include "core/graph/query.h"

#include <string.h>

/* Padding that no attribute lists is what the result's size needs. */
static void share_padding(const mt_node *node, mt_window_axis *axis, size_t index, bool transposed)
{
    int64_t reach = (axis->kernel - 1) * axis->dilation + 1;
    int64_t total = transposed ? (axis->input - 1) * axis->stride + reach - axis->output +
                                     mt_node_int_at(node, "output_padding", index, 0)
                               : (axis->output - 1) * axis->stride + reach - axis->input;
    total = total > 0 ? total : 0;
    bool more_after = strcmp(mt_node_string(node, "auto_pad", ""), "SAME_UPPER") == 0;
    axis->before = more_after ? total / 2 : total - total / 2;
    axis->after = total - axis->before;
}

mt_sliding_window mt_window_of(const mt_summing *run, const int64_t *kernel, bool transposed)
{
    const mt_node *node = run->sum->node;
    const char *padding = mt_node_string(node, "auto_pad", "");
    size_t rank = run->x->rank - 2;
    mt_sliding_window window = {rank, MT_NEW_ARRAY(run->arena, mt_window_axis, rank), 1, 1, 1, transposed};
    for (size_t i = 0; i < rank; i++) {
        mt_window_axis *axis = &window.axes[i];
        *axis =
            (mt_window_axis){run->x->dims[i + 2], run->exact->dims[i + 2], kernel[i],
                             mt_node_int_at(node, "strides", i, 1), mt_node_int_at(node, "dilations", i, 1)};
        if (strncmp(padding, "SAME", 4) == 0 || mt_node_attr(node, "output_shape")) {
            share_padding(node, axis, i, transposed);
        } else if (strcmp(padding, "VALID") != 0) {
            axis->before = mt_node_int_at(node, "pads", i, 0);
            axis->after = mt_node_int_at(node, "pads", rank + i, 0);
        }
        window.inputs *= (size_t)axis->input;
        window.outputs *= (size_t)axis->output;
        window.taps *= (size_t)axis->kernel;
    }
    return window;
}

static int64_t place_on(const mt_window_axis *axis, int64_t output, int64_t tap, bool transposed)
{
    if (transposed) {
        int64_t spread = output + axis->before - tap * axis->dilation, place = spread / axis->stride;
        return spread >= 0 && spread % axis->stride == 0 && place < axis->input ? place : MT_IN_PADDING;
    }
    int64_t place = output * axis->stride + tap * axis->dilation - axis->before;
    if (place >= axis->input + axis->after)
        return MT_BEYOND_PADDING;
    return place >= 0 && place < axis->input ? place : MT_IN_PADDING;
}

/* From the last axis to the first, each repeats the offsets so far once for each of its taps. */
void mt_window_offsets(const mt_sliding_window *window, size_t output, int64_t *offsets)
{
    offsets[0] = 0;
    int64_t known = 1, stride = 1, rest = (int64_t)output;
    for (size_t i = window->rank; i-- > 0;) {
        const mt_window_axis *axis = &window->axes[i];
        for (int64_t tap = axis->kernel; tap-- > 0;) {
            int64_t place = place_on(axis, rest % axis->output, tap, window->transposed);
            for (int64_t k = 0; k < known; k++) {
                int64_t least = place < offsets[k] ? place : offsets[k];
                offsets[tap * known + k] = least < 0 ? least : place * stride + offsets[k];
            }
        }
        known *= axis->kernel;
        stride *= axis->input;
        rest /= axis->output;
    }
}
