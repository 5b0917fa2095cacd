/* The shapes and the bytes of codes, scales and zero points. */
#include "core/base/text.h"
#include "core/graph/tensor_stats.h"
#include "passes/rewrites/quantize/lines.h"

#include <float.h>
#include <math.h>
#include <string.h>

static mt_slicing slices_of(const mt_scheme *scheme)
{
    const mt_tensor *weight = scheme->weight;
    if (scheme->block)
        return mt_slicing_along(weight->rank, weight->dims, scheme->summed, scheme->block);
    return scheme->per_channel ? mt_slicing_along(weight->rank, weight->dims, scheme->channel, 0)
                               : (mt_slicing){0};
}

static mt_dtype scale_type_of(const mt_scheme *scheme)
{
    return scheme->format->scale ? scheme->format->scale : scheme->weight->dtype;
}

static double peak_of(const mt_tensor *weight)
{
    mt_stats stats;
    mt_tensor_stats(weight, &stats);
    return stats.nan || stats.inf ? INFINITY : mt_stats_peak(&stats);
}

mt_coder mt_coder_of(const mt_scheme *scheme)
{
    const mt_tensor *weight = scheme->weight;
    mt_coder coder = {*scheme,
                      weight->rank ? mt_slicing_along(weight->rank, weight->dims, scheme->summed, 0)
                                   : (mt_slicing){1, 1, 1},
                      slices_of(scheme),
                      mt_grid_of(scheme->format->element),
                      scale_type_of(scheme),
                      1};
    if (scheme->format->element == MT_I8 && !scheme->zero_points) {
        coder.grid.high = scheme->seven_bits ? 64 : coder.grid.high;
        coder.grid.low = -coder.grid.high;
    }
    if (scheme->format->second_scale) /* the least factor is then a normal f32 */
        coder.second_scale =
            (float)fmax(peak_of(weight) / coder.grid.high / mt_dtype_row(coder.scale_type)->max,
                        FLT_MIN / mt_dtype_row(coder.scale_type)->min_positive);
    return coder;
}

const char *mt_scheme_refusal(mt_arena *arena, const mt_scheme *scheme)
{
    enum { MOST_GROWTH = 2 }; /* of a number, by a searched scale or by the errors that it makes up for */
    double peak = peak_of(scheme->weight);
    if (!isfinite(peak))
        return "it holds NaN or inf";
    if (mt_overflows(scheme->weight->dtype, MOST_GROWTH * peak))
        return mt_arena_printf(arena, "%s might round past the largest %s", mt_number_text(peak).chars,
                               mt_dtype_name(scheme->weight->dtype));
    return NULL;
}

/* ---- Shapes */

static uint64_t scale_bytes(const mt_scheme *scheme)
{
    mt_slicing slices = slices_of(scheme);
    return mt_slice_count(&slices) * mt_dtype_row(scale_type_of(scheme))->bits / 8;
}

static int64_t blocks_in_line(const mt_scheme *scheme)
{
    return (scheme->weight->dims[scheme->summed] - 1) / scheme->block + 1;
}

static uint64_t element_bytes(const mt_scheme *scheme, uint64_t count)
{
    return (count * mt_dtype_row(scheme->format->element)->bits + 7) / 8;
}

/* MatMulNBits begins each line's on a byte. */
static int64_t zero_bytes_in_line(const mt_scheme *scheme)
{
    return (blocks_in_line(scheme) + 1) / 2;
}

static uint64_t zero_bytes(const mt_scheme *scheme)
{
    mt_slicing slices = slices_of(scheme);
    if (!scheme->zero_points)
        return 0;
    return scheme->in_rows ? (uint64_t)(scheme->weight->dims[scheme->channel] * zero_bytes_in_line(scheme))
                           : element_bytes(scheme, mt_slice_count(&slices));
}

/* Scales come first, then zero points, then codes. */
static uint64_t bytes_before_codes(const mt_scheme *scheme)
{
    return scale_bytes(scheme) + zero_bytes(scheme);
}

uint64_t mt_scheme_bytes(const mt_scheme *scheme)
{
    mt_slicing slices = slices_of(scheme);
    uint64_t codes = scheme->in_rows ? mt_slice_count(&slices) * scheme->block : scheme->weight->count;
    return bytes_before_codes(scheme) + element_bytes(scheme, codes);
}

/* With an element for each slice. */
static mt_tensor *new_by_slice(mt_arena *arena, const mt_scheme *scheme, mt_dtype dtype)
{
    const mt_tensor *weight = scheme->weight;
    if (!scheme->block) {
        int64_t count = scheme->per_channel ? weight->dims[scheme->channel] : 1;
        return mt_tensor_new(arena, dtype, count > 1, &count);
    }
    int64_t *dims = mt_arena_copy(arena, weight->dims, weight->rank, sizeof *dims);
    if (scheme->in_rows)
        dims[0] = weight->dims[scheme->channel];
    dims[scheme->in_rows ? 1 : scheme->summed] = blocks_in_line(scheme);
    mt_tensor *scales = mt_tensor_new(arena, dtype, weight->rank, dims);
    scales->external = weight->external;
    return scales;
}

static mt_tensor *new_scales(mt_arena *arena, const mt_scheme *scheme)
{
    return new_by_slice(arena, scheme, scale_type_of(scheme));
}

static mt_tensor *new_zero_points(mt_arena *arena, const mt_scheme *scheme)
{
    if (!scheme->in_rows)
        return new_by_slice(arena, scheme, scheme->format->element);
    mt_tensor *zeros =
        mt_tensor_new(arena, MT_U8, 2,
                      (const int64_t[]){scheme->weight->dims[scheme->channel], zero_bytes_in_line(scheme)});
    zeros->external = scheme->weight->external;
    return zeros;
}

static mt_tensor *new_codes(mt_arena *arena, const mt_scheme *scheme)
{
    const mt_tensor *weight = scheme->weight;
    mt_tensor *codes = scheme->in_rows
                           ? mt_tensor_new(arena, MT_U8, 3,
                                           (const int64_t[]){weight->dims[scheme->channel],
                                                             blocks_in_line(scheme), scheme->block / 2})
                           : mt_tensor_new(arena, scheme->format->element, weight->rank, weight->dims);
    codes->external = weight->external;
    return codes;
}

static const mt_tensor *holding(mt_tensor *tensor, const uint8_t *bytes)
{
    tensor->bytes = bytes;
    tensor->size = (size_t)mt_tensor_bytes(tensor);
    return tensor;
}

static const mt_tensor *second_scale(mt_arena *arena, const mt_scheme *scheme)
{
    return scheme->format->second_scale ? mt_tensor_scalar(arena, MT_F32, mt_coder_of(scheme).second_scale)
                                        : NULL;
}

static mt_coded without_codes(mt_arena *arena, const mt_scheme *scheme, const uint8_t *bytes)
{
    return (mt_coded){
        NULL, holding(new_scales(arena, scheme), bytes),
        scheme->zero_points ? holding(new_zero_points(arena, scheme), bytes + scale_bytes(scheme)) : NULL,
        second_scale(arena, scheme)};
}

mt_coded mt_code_from_bytes(mt_arena *arena, const mt_scheme *scheme, const uint8_t *bytes)
{
    mt_coded coded = without_codes(arena, scheme, bytes);
    coded.codes = holding(new_codes(arena, scheme), bytes + bytes_before_codes(scheme));
    return coded;
}

/* Where MatMulNBits has a slice's scale or zero point, with room for `step` of them in each line. */
static size_t place_in_rows(const mt_coder *coder, size_t slice, size_t step)
{
    size_t inner = (size_t)coder->lines.inner, blocks = (size_t)blocks_in_line(&coder->scheme);
    return inner == 1 ? slice / blocks * step + slice % blocks : slice % inner * step + slice / inner;
}

/* MatMulNBits's half of a byte, which is unsigned. */
static uint8_t half_byte(int zero, size_t place)
{
    return (uint8_t)((zero + 8) << 4 * (place % 2));
}

static void write_scales(mt_arena *scratch, const mt_coder *coder, mt_slice_scales chosen, uint8_t *bytes)
{
    const mt_scheme *scheme = &coder->scheme;
    size_t count = (size_t)mt_slice_count(&coder->slices);
    float *scales = MT_NEW_ARRAY(scratch, float, count);
    for (size_t i = 0; i < count; i++)
        scales[scheme->in_rows ? place_in_rows(coder, i, (size_t)blocks_in_line(scheme)) : i] =
            chosen.factors[i] / coder->second_scale;
    mt_convert(MT_F32, scales, coder->scale_type, bytes, count, MT_SATURATE);
    if (!scheme->zero_points)
        return;
    uint8_t *zeros = memset(bytes + scale_bytes(scheme), 0, (size_t)zero_bytes(scheme));
    if (!scheme->in_rows)
        mt_convert(MT_I8, chosen.zeros, scheme->format->element, zeros, count, MT_SATURATE);
    for (size_t i = 0; scheme->in_rows && i < count; i++) {
        size_t place = place_in_rows(coder, i, 2 * (size_t)zero_bytes_in_line(scheme));
        zeros[place / 2] |= half_byte(chosen.zeros[i], place);
    }
}

/* ---- To the nearest level */

enum { LONGEST_BLOCK = 256 }; /* of MatMulNBits */

static mt_lane_scales read_block(const mt_coder *coder, uint64_t line, uint64_t index, mt_lanes *rows)
{
    size_t block = coder->scheme.block;
    mt_lines_read(coder->scheme.weight, &coder->lines, line, index * block, block, rows);
    return mt_block_scales(coder, rows, block);
}

/* For each lane, one after another: a block's codes, its scale, or a byte with two blocks' zero points. */
static void make_pieces(const mt_tensor *tensor, uint64_t line, uint64_t index, uint8_t *pieces)
{
    const mt_coder *coder = tensor->recipe->context;
    size_t block = coder->scheme.block;
    mt_lanes rows[LONGEST_BLOCK];
    if (tensor->dtype == MT_U8 && tensor->rank == 2) {
        memset(pieces, 0, MT_LANES);
        for (size_t b = 2 * index; b < 2 * index + 2 && b * block < coder->lines.length; b++) {
            mt_lanes zeros = read_block(coder, line, b, rows).zeros;
            for (size_t l = 0; l < MT_LANES; l++)
                pieces[l] |= half_byte((int)zeros.at[l], b);
        }
        return;
    }
    mt_lane_scales scales = read_block(coder, line, index, rows);
    mt_search_scales(coder, rows, NULL, block, &scales);
    if (tensor->dtype != MT_U8)
        mt_convert(MT_F32, scales.factors.at, tensor->dtype, pieces, MT_LANES, MT_SATURATE);
    for (size_t w = 0; tensor->dtype == MT_U8 && w < block / 8; w++) {
        uint32_t words[MT_LANES];
        mt_lanes_pack(rows + 8 * w, &scales, words);
        for (size_t l = 0; l < MT_LANES; l++)
            memcpy(pieces + l * (block / 2) + w * sizeof *words, &words[l], sizeof *words);
    }
}

/* Any operand of MatMulNBits. Each line is a row of pieces, of which the range may hold a part. */
static void make_rows(const mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out)
{
    size_t width = mt_dtype_row(tensor->dtype)->bits / 8;
    uint64_t across = (uint64_t)tensor->dims[1],
             piece = tensor->rank == 3 ? (uint64_t)tensor->dims[2] : width;
    uint64_t from = first * width, to = from + count * width, row = across * piece;
    for (uint64_t line = from / row; line * row < to; line += MT_LANES) {
        for (uint64_t p = 0; p < across && line * row + p * piece < to; p++) {
            if (to <= (line + 1) * row && line * row + (p + 1) * piece <= from)
                continue;
            uint8_t pieces[MT_LANES * LONGEST_BLOCK / 2];
            make_pieces(tensor, line, p, pieces);
            for (uint64_t l = 0, at = line * row + p * piece; l < MT_LANES && at < to; l++, at += row) {
                uint64_t low = at > from ? at : from, high = at + piece < to ? at + piece : to;
                if (low < high)
                    memcpy(out + (low - from), pieces + l * piece + (low - at), high - low);
            }
        }
    }
}

static const mt_tensor *made_in_rows(mt_arena *arena, const mt_coder *coder, mt_tensor *tensor)
{
    mt_recipe recipe = {MT_SATURATE, .make = make_rows, .context = coder};
    tensor->storage = MT_STORED_DERIVED;
    tensor->source = coder->scheme.weight;
    tensor->recipe = mt_arena_copy(arena, &recipe, 1, sizeof recipe);
    return tensor;
}

mt_coded mt_code_nearest(mt_arena *arena, const mt_scheme *scheme)
{
    mt_coder *coder = MT_NEW(arena, mt_coder);
    *coder = mt_coder_of(scheme);
    if (scheme->in_rows)
        return (mt_coded){made_in_rows(arena, coder, new_codes(arena, scheme)),
                          made_in_rows(arena, coder, new_scales(arena, scheme)),
                          scheme->zero_points ? made_in_rows(arena, coder, new_zero_points(arena, scheme))
                                              : NULL};

    uint8_t *bytes = mt_arena_alloc(arena, (size_t)bytes_before_codes(scheme), 1);
    mt_scratch scratch;
    mt_arena *passing = mt_scratch_open(&scratch);
    write_scales(passing, coder, mt_choose_scales(passing, coder, NULL), bytes);
    mt_scratch_close(&scratch);
    mt_coded coded = without_codes(arena, scheme, bytes);
    mt_recipe recipe = {MT_SATURATE, .scales = coded.scales, .zero_points = coded.zero_points,
                        .slicing = coder->slices};
    if (coded.second_scale)
        recipe.scales = mt_tensor_derive(arena, coded.scales, MT_F32,
                                         &(mt_recipe){.scales = coded.second_scale, .dequantize = true});
    if (scheme->format->element == MT_I8 && !scheme->zero_points)
        recipe.ceiling = coder->grid.high;
    coded.codes = mt_tensor_derive(arena, scheme->weight, scheme->format->element, &recipe);
    return coded;
}

/* ---- Fitted to inputs */

static void write_codes(const mt_coder *coder, const uint16_t *codes, uint8_t *bytes)
{
    const mt_scheme *scheme = &coder->scheme;
    if (!scheme->in_rows) {
        mt_convert(MT_BF16, codes, scheme->format->element, bytes, (size_t)scheme->weight->count,
                   MT_SATURATE);
        return;
    }
    const mt_slicing *lines = &coder->lines;
    size_t row = (size_t)blocks_in_line(scheme) * scheme->block / 2;
    mt_lane_scales as_they_are = {0};
    for (size_t l = 0; l < MT_LANES; l++)
        as_they_are.factors.at[l] = 1;
    mt_tensor view = {MT_BF16, .count = scheme->weight->count, .bytes = (const uint8_t *)codes};
    for (uint64_t line = 0; line < lines->outer * lines->inner; line += MT_LANES)
        for (size_t at = 0; at < row; at += sizeof(uint32_t)) {
            mt_lanes rows[8] = {0};
            uint32_t words[MT_LANES];
            if (2 * at < lines->length)
                mt_lines_read(&view, lines, line, 2 * at, 8, rows);
            mt_lanes_pack(rows, &as_they_are, words);
            for (size_t l = 0; l < mt_lanes_used(lines, line); l++)
                memcpy(bytes + (line + l) * row + at, &words[l], sizeof *words);
        }
}

/* Added to every input's square, since one that the samples left quiet may not stay so: without it the fit is
 * better on them and worse on other data. The root keeps a few huge inputs from setting it. */
static float assumed_square(const float *squares, size_t length)
{
    double mean = 0;
    for (size_t k = 0; k < length; k++)
        mean += sqrt((double)squares[k]) / (double)length;
    return (float)fmax(0.8 * mean * mean, FLT_MIN);
}

bool mt_code_fit(const mt_scheme *scheme, const mt_inputs_seen *seen, uint8_t *bytes)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_coder coder = mt_coder_of(scheme);
    size_t length = (size_t)coder.lines.length;
    float floor = assumed_square(seen->squares, length), *importance = MT_NEW_ARRAY(arena, float, length);
    float largest = floor;
    for (size_t k = 0; k < length; k++)
        largest = fmaxf(largest, seen->squares[k]);
    for (size_t k = 0; k < length; k++)
        importance[k] = seen->squares[k] / largest + floor / largest;

    mt_feedback_plan plan = {0};
    bool passes_on = seen->products && mt_plan_feedback(arena, seen, length, floor, &plan);
    mt_slice_scales chosen = mt_choose_scales(arena, &coder, importance);
    write_scales(arena, &coder, chosen, bytes);
    write_codes(&coder, mt_round_lines(arena, &coder, chosen, &plan), bytes + bytes_before_codes(scheme));
    mt_scratch_close(&scratch);
    return passes_on;
}
