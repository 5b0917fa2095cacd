/* A place in a tensor, and the slice through it along two axes. The tensor has at least one element. */
#ifndef MT_VIEWS_MODEL_PLANE_H
#define MT_VIEWS_MODEL_PLANE_H

#include "core/graph/tensor.h"

enum { MT_DOWN, MT_ACROSS };
#define MT_NO_AXIS UINT32_MAX /* it has the size 1 */

typedef struct {
    const mt_tensor *tensor; /* for its shape */
    uint32_t axes[2];        /* MT_DOWN and MT_ACROSS */
    uint64_t at;             /* the element */
} mt_plane;

uint64_t mt_axis_size(const mt_tensor *tensor, uint32_t axis);
uint64_t mt_axis_step(const mt_tensor *tensor, uint32_t axis); /* in elements */
uint64_t mt_axis_index(const mt_tensor *tensor, uint32_t axis, uint64_t element);

/* The next axis that is longer than 1, going round; `axis` itself if there is no other. */
uint32_t mt_axis_after(const mt_tensor *tensor, uint32_t axis);

/* "[0, 3, 17]" */
const char *mt_element_text(mt_arena *arena, const mt_tensor *tensor, uint64_t element);

/* Reads "0,3,17", in which a negative index counts from the end. */
mt_status mt_element_parse(const mt_tensor *tensor, const char *text, uint64_t *out, mt_error *err);

/* Along the last two axes that are longer than 1; where those are as short as a kernel's, the longest. */
mt_plane mt_plane_of(const mt_tensor *tensor);

uint64_t mt_plane_size(const mt_plane *plane, int way);
uint64_t mt_plane_index(const mt_plane *plane, int way);
uint64_t mt_plane_element(const mt_plane *plane, uint64_t row, uint64_t column);

/* Both stop at the ends. Slices are counted through the other axes, the last one fastest. */
void mt_plane_move(mt_plane *plane, int way, int64_t by);
void mt_plane_next_slice(mt_plane *plane, bool backward);

/* Puts the next axis that way. If the other way has it, the two change places. */
void mt_plane_turn(mt_plane *plane, int way);

#endif
