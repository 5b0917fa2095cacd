#include "tui/views/model/plane.h"

#include "core/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_KERNEL = 49 };

uint64_t mt_axis_size(const mt_tensor *tensor, uint32_t axis)
{
    return axis < tensor->rank ? (uint64_t)tensor->dims[axis] : 1;
}

uint64_t mt_axis_step(const mt_tensor *tensor, uint32_t axis)
{
    uint64_t step = 1;
    for (uint64_t inner = (uint64_t)axis + 1; inner < tensor->rank; inner++)
        step *= (uint64_t)tensor->dims[inner];
    return step;
}

uint64_t mt_axis_index(const mt_tensor *tensor, uint32_t axis, uint64_t element)
{
    return element / mt_axis_step(tensor, axis) % mt_axis_size(tensor, axis);
}

uint32_t mt_axis_after(const mt_tensor *tensor, uint32_t axis)
{
    for (uint32_t i = 1; i <= tensor->rank; i++)
        if (tensor->dims[(axis + i) % tensor->rank] > 1)
            return (axis + i) % tensor->rank;
    return axis;
}

const char *mt_element_text(mt_arena *arena, const mt_tensor *tensor, uint64_t element)
{
    mt_text text = {.arena = arena};
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        mt_text_printf(&text, "%s%" PRIu64, axis ? ", " : "", mt_axis_index(tensor, axis, element));
    return mt_arena_printf(arena, "[%s]", mt_text_string(&text));
}

mt_status mt_element_parse(const mt_tensor *tensor, const char *text, uint64_t *out, mt_error *err)
{
    static const char between[] = "[], ";
    uint64_t element = 0;
    uint32_t axis = 0;
    for (char *end; axis < tensor->rank; axis++, text = end) {
        text += strspn(text, between);
        int64_t size = tensor->dims[axis], index = strtoll(text, &end, 10);
        if (end == text)
            break;
        if (index >= size || index < -size)
            return mt_fail(err, MT_ERR_USAGE, "axis %u goes from 0 to %" PRId64, axis, size - 1);
        element = element * (uint64_t)size + (uint64_t)(index < 0 ? index + size : index);
    }
    if (axis < tensor->rank || text[strspn(text, between)])
        return mt_fail(err, MT_ERR_USAGE, "give %u whole number%s, one for each axis", tensor->rank,
                       mt_plural(tensor->rank));
    *out = element;
    return MT_OK;
}

/* Of the axes longer than 1, the last two or the longest two, in their order. */
static mt_plane choose_axes(const mt_tensor *tensor, bool longest)
{
    mt_plane plane = {tensor, {MT_NO_AXIS, MT_NO_AXIS}};
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        uint64_t size = mt_axis_size(tensor, axis), down = mt_plane_size(&plane, MT_DOWN),
                 across = mt_plane_size(&plane, MT_ACROSS);
        if (size == 1 || (longest && size <= down && size <= across))
            continue;
        if (down > 1 && across > 1 && !(longest && down >= across))
            plane.axes[MT_DOWN] = plane.axes[MT_ACROSS];
        plane.axes[down > 1 ? MT_ACROSS : MT_DOWN] = axis;
    }
    return plane;
}

mt_plane mt_plane_of(const mt_tensor *tensor)
{
    mt_plane last = choose_axes(tensor, false);
    return mt_plane_size(&last, MT_DOWN) * mt_plane_size(&last, MT_ACROSS) > LARGEST_KERNEL
               ? last
               : choose_axes(tensor, true);
}

uint64_t mt_plane_size(const mt_plane *plane, int way)
{
    return mt_axis_size(plane->tensor, plane->axes[way]);
}

uint64_t mt_plane_index(const mt_plane *plane, int way)
{
    return mt_axis_index(plane->tensor, plane->axes[way], plane->at);
}

uint64_t mt_plane_element(const mt_plane *plane, uint64_t row, uint64_t column)
{
    return plane->at +
           (row - mt_plane_index(plane, MT_DOWN)) * mt_axis_step(plane->tensor, plane->axes[MT_DOWN]) +
           (column - mt_plane_index(plane, MT_ACROSS)) * mt_axis_step(plane->tensor, plane->axes[MT_ACROSS]);
}

void mt_plane_move(mt_plane *plane, int way, int64_t by)
{
    int64_t from = (int64_t)mt_plane_index(plane, way), left = (int64_t)mt_plane_size(plane, way) - 1 - from;
    by = by < -from ? -from : by > left ? left : by;
    plane->at += (uint64_t)by * mt_axis_step(plane->tensor, plane->axes[way]);
}

void mt_plane_next_slice(mt_plane *plane, bool backward)
{
    const mt_tensor *tensor = plane->tensor;
    uint64_t carried = 0;
    for (uint32_t axis = tensor->rank; axis-- > 0;) {
        if (axis == plane->axes[MT_DOWN] || axis == plane->axes[MT_ACROSS])
            continue;
        uint64_t last = mt_axis_size(tensor, axis) - 1, step = mt_axis_step(tensor, axis);
        if (mt_axis_index(tensor, axis, plane->at) != (backward ? 0 : last)) {
            plane->at = backward ? plane->at + carried - step : plane->at - carried + step;
            return;
        }
        carried += last * step;
    }
}

void mt_plane_turn(mt_plane *plane, int way)
{
    uint32_t *other = &plane->axes[way == MT_DOWN ? MT_ACROSS : MT_DOWN];
    uint32_t next = mt_axis_after(plane->tensor, plane->axes[way]);
    if (next == *other)
        *other = plane->axes[way];
    plane->axes[way] = next;
}
