/* Which elements of one channel a convolution or a pool reads for each element of its result. */
#ifndef MT_SUMS_WINDOW_H
#define MT_SUMS_WINDOW_H

#include "core/sums/forms.h"

typedef struct {
    int64_t input, output, kernel, stride, dilation;
    int64_t before, after; /* the padding */
} mt_window_axis;

typedef struct {
    size_t rank;
    mt_window_axis *axes;
    size_t inputs, outputs, taps; /* the elements of a channel, and of the kernel */
    bool transposed;
} mt_sliding_window;

mt_sliding_window mt_window_of(const mt_summing *run, const int64_t *kernel, bool transposed);

/* In place of an offset. The second is past the padding too, where `ceil_mode` lets a window hang over. */
enum { MT_IN_PADDING = -1, MT_BEYOND_PADDING = -2 };

/* The offset in the input's channel of each tap, in the kernel's order. */
void mt_window_offsets(const mt_sliding_window *window, size_t output, int64_t *offsets);

#endif
