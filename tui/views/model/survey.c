#include "tui/views/model/survey.h"

#include "passes/measure/metrics.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 1024 };

static double difference(double model, double reference)
{
    return model == reference || (isnan(model) && isnan(reference)) ? 0 : model - reference;
}

static double size_of(double number)
{
    return isnan(number) ? INFINITY : fabs(number);
}

static size_t block_of(uint64_t left)
{
    return left < BLOCK ? (size_t)left : BLOCK;
}

static void make_difference(const mt_tensor *tensor, uint64_t first, size_t count, uint8_t *out)
{
    for (size_t done = 0; done < count; done += BLOCK) {
        double model[BLOCK], reference[BLOCK];
        size_t length = block_of(count - done);
        mt_tensor_read(tensor->source, first + done, length, MT_F64, model);
        mt_tensor_read(tensor->recipe->context, first + done, length, MT_F64, reference);
        for (size_t i = 0; i < length; i++)
            model[i] = difference(model[i], reference[i]);
        mt_convert(MT_F64, model, MT_F64, out + done * sizeof *model, length, MT_OVERFLOW);
    }
}

mt_sides mt_sides_of(mt_arena *arena, const mt_tensor *model, const mt_tensor *reference)
{
    if (!reference || reference->count != model->count)
        return (mt_sides){{model}};
    mt_tensor *gap = mt_tensor_new(arena, MT_F64, model->rank, model->dims);
    gap->storage = MT_STORED_DERIVED;
    gap->source = model;
    gap->recipe = mt_arena_copy(arena, &(mt_recipe){.make = make_difference, .context = reference}, 1,
                                sizeof(mt_recipe));
    return (mt_sides){{model, reference, gap}};
}

/* ---- The whole tensor */

double mt_totals_error(const mt_totals *totals)
{
    return mt_error_of(
        (mt_error_sums){.miss = sqrt(totals->squared_error), .norm = sqrt(totals->squared_size)});
}

void mt_survey_begin(mt_arena *arena, mt_survey *survey, mt_sides sides)
{
    const mt_tensor *model = sides.of[MT_SIDE_MODEL];
    *survey = (mt_survey){sides, .channels = MT_NEW_ARRAY(arena, mt_totals *, model->rank)};
    for (uint32_t axis = 0; axis < model->rank; axis++)
        if (model->dims[axis] <= MT_MOST_CHANNELS)
            survey->channels[axis] = MT_NEW_ARRAY(arena, mt_totals, (size_t)model->dims[axis]);
}

/* An element of size 0 is the worst only until another comes, so that each channel has one of its own. */
static void merge(mt_totals *sum, const mt_totals *part)
{
    sum->squared_error += part->squared_error;
    sum->squared_size += part->squared_size;
    sum->not_finite += part->not_finite;
    sum->peak = part->peak > sum->peak ? part->peak : sum->peak;
    if (part->worst.size > sum->worst.size || sum->worst.size == 0)
        sum->worst = part->worst;
}

static void keep_if_worst(mt_survey *survey, mt_extreme found)
{
    bool is_full = survey->worst_count == MT_WORST_KEPT;
    if (found.size <= (is_full ? survey->worst[MT_WORST_KEPT - 1].size : 0))
        return;
    size_t at = is_full ? MT_WORST_KEPT - 1 : survey->worst_count++;
    for (; at && survey->worst[at - 1].size < found.size; at--)
        survey->worst[at] = survey->worst[at - 1];
    survey->worst[at] = found;
}

/* Elements that differ only along the axis `inner`, after which all have the size 1. */
static void add_run(mt_survey *survey, uint32_t inner, const double *model, const double *reference,
                    size_t count)
{
    const mt_tensor *shape = survey->sides.of[MT_SIDE_MODEL];
    mt_totals run = {0}, *channel = inner < shape->rank ? survey->channels[inner] : NULL;
    uint64_t index = mt_axis_index(shape, inner, survey->done);
    for (size_t i = 0; i < count; i++) {
        double wanted = reference ? reference[i] : model[i], gap = size_of(difference(model[i], wanted));
        bool is_fill = wanted < 0 && mt_is_huge_fill(model[i], wanted);
        gap = is_fill ? 0 : gap;
        mt_totals one = {isfinite(wanted) ? gap * gap : 0,
                         isfinite(wanted) && !is_fill ? wanted * wanted : 0,
                         isfinite(model[i]) ? fabs(model[i]) : 0,
                         !isfinite(model[i]),
                         {survey->done + i, reference ? gap : size_of(model[i])}};
        merge(&run, &one);
        if (channel)
            merge(&channel[index + i], &one);
        keep_if_worst(survey, one.worst);
    }
    merge(&survey->all, &run);
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        if (axis != inner && survey->channels[axis])
            merge(&survey->channels[axis][mt_axis_index(shape, axis, survey->done)], &run);
    survey->done += count;
}

bool mt_survey_step(mt_survey *survey)
{
    const mt_tensor *model = survey->sides.of[MT_SIDE_MODEL],
                    *reference = survey->sides.of[MT_SIDE_REFERENCE];
    size_t count = block_of(model->count - survey->done);
    if (!count)
        return false;
    double got[BLOCK], want[BLOCK];
    mt_tensor_read(model, survey->done, count, MT_F64, got);
    if (reference)
        mt_tensor_read(reference, survey->done, count, MT_F64, want);
    uint32_t inner = MT_NO_AXIS;
    for (uint32_t axis = 0; axis < model->rank; axis++)
        inner = model->dims[axis] > 1 ? axis : inner;
    for (size_t first = 0, length; first < count; first += length) {
        length = block_of(mt_axis_size(model, inner) - mt_axis_index(model, inner, survey->done));
        length = length < count - first ? length : count - first;
        add_run(survey, inner, got + first, reference ? want + first : NULL, length);
    }
    return survey->done < model->count;
}

/* ---- A slice */

void mt_heat_free(mt_heat *heat)
{
    mt_arena_free(&heat->arena);
    *heat = (mt_heat){0};
}

void mt_heat_aim(mt_heat *heat, const mt_tensor *tensor, mt_plane plane, uint64_t rows, uint64_t columns)
{
    uint64_t down = mt_plane_size(&plane, MT_DOWN), across = mt_plane_size(&plane, MT_ACROSS);
    plane.at = mt_plane_element(&plane, 0, 0);
    mt_heat aim = {.plane = plane,
                   .tensor = tensor,
                   .cells = {rows < down ? rows : down, columns < across ? columns : across},
                   .total = down * across};
    if (heat->largest && heat->tensor == tensor && heat->plane.at == plane.at &&
        !memcmp(heat->plane.axes, plane.axes, sizeof plane.axes) &&
        !memcmp(heat->cells, aim.cells, sizeof aim.cells))
        return;
    mt_heat_free(heat);
    *heat = aim;
    heat->largest = MT_NEW_ARRAY(&heat->arena, mt_extreme, aim.cells[MT_DOWN] * aim.cells[MT_ACROSS]);
}

uint64_t mt_heat_cell(const mt_heat *heat, int way, uint64_t index)
{
    return index * heat->cells[way] / mt_plane_size(&heat->plane, way);
}

/* Reads the way in which the elements lie closer. */
bool mt_heat_step(mt_heat *heat)
{
    if (heat->done == heat->total)
        return false;
    const mt_plane *plane = &heat->plane;
    bool goes_down =
        plane->axes[MT_DOWN] + 1 > plane->axes[MT_ACROSS] + 1; /* MT_NO_AXIS wraps to the least */
    int way = goes_down ? MT_DOWN : MT_ACROSS;
    uint64_t length = mt_plane_size(plane, way), line = heat->done / length, index = heat->done % length;
    uint64_t step = mt_axis_step(plane->tensor, plane->axes[way]);
    uint64_t first = goes_down ? mt_plane_element(plane, index, line) : mt_plane_element(plane, line, index);
    size_t count = block_of(length - index);
    double numbers[BLOCK];
    if (step == 1)
        mt_tensor_read(heat->tensor, first, count, MT_F64, numbers);
    for (size_t i = 0; step != 1 && i < count; i++)
        numbers[i] = mt_tensor_at(heat->tensor, first + i * step);
    uint64_t fixed = mt_heat_cell(heat, goes_down ? MT_ACROSS : MT_DOWN, line),
             columns = heat->cells[MT_ACROSS];
    for (size_t i = 0; i < count; i++) {
        uint64_t moving = (index + i) * heat->cells[way] / length;
        mt_extreme *cell = &heat->largest[goes_down ? moving * columns + fixed : fixed * columns + moving];
        if (size_of(numbers[i]) > cell->size || cell->size == 0)
            *cell = (mt_extreme){first + i * step, size_of(numbers[i])};
    }
    heat->done += count;
    return heat->done < heat->total;
}

/* It starts at half the geometric mean, so that a few cells near zero do not use up the shades. */
mt_heat_scale mt_heat_scale_of(const mt_heat *heat)
{
    double least = INFINITY, most = 0, logs = 0, count = 0;
    for (uint64_t i = 0; i < heat->cells[MT_DOWN] * heat->cells[MT_ACROSS]; i++) {
        double size = heat->largest[i].size;
        if (size == 0 || isinf(size))
            continue;
        least = fmin(least, size);
        most = fmax(most, size);
        logs += log2(size);
        count++;
    }
    return (mt_heat_scale){count > 0 ? fmax(least, exp2(logs / count - 1)) : 0, most};
}

int mt_heat_shade(mt_heat_scale scale, double size, int shades)
{
    if (size >= scale.high || size <= scale.low)
        return size == 0 ? 0 : size >= scale.high ? shades - 1 : 1;
    return 1 + (int)fmin(shades - 2, (shades - 1) * (log2(size) - log2(scale.low)) /
                                         (log2(scale.high) - log2(scale.low)));
}
