/* What the files behind coding.h share. A line is the weight's elements along the summed axis, at one index
 * of each other axis. Lines are worked on MT_LANES at a time. */
#ifndef MT_QUANTIZE_LINES_H
#define MT_QUANTIZE_LINES_H

#include "core/numeric/lanes.h"
#include "passes/rewrites/quantize/coding.h"

typedef struct {
    mt_scheme scheme;
    mt_slicing lines;  /* along the summed axis */
    mt_slicing slices; /* what shares a scale */
    mt_grid grid;
    mt_dtype scale_type;
    float second_scale; /* 1 where the format has none */
} mt_coder;

mt_coder mt_coder_of(const mt_scheme *scheme);

static inline uint64_t mt_line_start(const mt_slicing *lines, uint64_t line)
{
    return line / lines->inner * lines->length * lines->inner + line % lines->inner;
}

/* How many of the lanes that begin at `line` have one. */
static inline size_t mt_lanes_used(const mt_slicing *lines, uint64_t line)
{
    uint64_t left = lines->outer * lines->inner - line;
    return left < MT_LANES ? (size_t)left : MT_LANES;
}

static inline size_t mt_strip_count(const mt_slicing *lines)
{
    return (size_t)((lines->outer * lines->inner + MT_LANES - 1) / MT_LANES);
}

/* Elements first..first+count of the lines from `line` on. What lies beyond the weight is zero. */
void mt_lines_read(const mt_tensor *weight, const mt_slicing *lines, uint64_t line, uint64_t first,
                   size_t count, mt_lanes *rows);

/* A block's scales from its ranges. A factor is a scale times the second scale. */
mt_lane_scales mt_block_scales(const mt_coder *coder, const mt_lanes *rows, size_t count);

/* Tries others near `scales`, and leaves the best there. `importance` has a weight for each row; without it
 * the zero points stay, so that they can be had without a search. */
void mt_search_scales(const mt_coder *coder, const mt_lanes *rows, const float *importance, size_t count,
                      mt_lane_scales *scales);

typedef struct {
    float *factors;
    int8_t *zeros;
} mt_slice_scales;

/* `importance` is NULL, or has a weight for each index of the summed axis. */
mt_slice_scales mt_choose_scales(mt_arena *arena, const mt_coder *coder, const float *importance);

/* How rounding errors are passed on along a line. */
typedef struct {
    const uint32_t *order; /* of the line's indices: the last is rounded first */
    const float *shares; /* at k * step + j, for j > k: how much of order[j]'s error order[k] makes up for */
    size_t step;
} mt_feedback_plan;

/* False, leaving *out alone, if the sums are too ill-conditioned. `floor` is added to each square. */
bool mt_plan_feedback(mt_arena *arena, const mt_inputs_seen *seen, size_t length, float floor,
                      mt_feedback_plan *out);

/* Each element's code, as bf16, which holds them all. `plan` may be all zero. */
uint16_t *mt_round_lines(mt_arena *arena, const mt_coder *coder, mt_slice_scales scales,
                         const mt_feedback_plan *plan);

#endif
