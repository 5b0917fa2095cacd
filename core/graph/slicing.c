#include "core/graph/slicing.h"

mt_slicing mt_slicing_along(uint32_t rank, const int64_t *dims, uint32_t axis, uint64_t block)
{
    mt_slicing slicing = {1, (uint64_t)dims[axis], 1, block};
    for (uint32_t i = 0; i < axis; i++)
        slicing.outer *= (uint64_t)dims[i];
    for (uint32_t i = axis + 1; i < rank; i++)
        slicing.inner *= (uint64_t)dims[i];
    return slicing;
}

static uint64_t blocks_along(const mt_slicing *slicing)
{
    return (slicing->length - 1) / slicing->block + 1;
}

uint64_t mt_slice_count(const mt_slicing *slicing)
{
    if (!slicing->length)
        return 1;
    return slicing->block ? slicing->outer * blocks_along(slicing) * slicing->inner : slicing->length;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

mt_slice_run mt_slice_run_at(const mt_slicing *slicing, uint64_t element, uint64_t most)
{
    uint64_t length = slicing->length, inner = slicing->inner, block = slicing->block;
    if (!length)
        return (mt_slice_run){0, most, true};
    uint64_t within = element % inner, along = element / inner % length, outer = element / inner / length;
    if (!block)
        return (mt_slice_run){along, least(most, inner > 1 ? inner - within : length - along), inner > 1};
    uint64_t slice = (outer * blocks_along(slicing) + along / block) * inner + within;
    if (inner > 1)
        return (mt_slice_run){slice, least(most, inner - within), false};
    return (mt_slice_run){slice, least(most, least(block - along % block, length - along)), true};
}
