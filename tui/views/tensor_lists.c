/* A tensor's worst elements, and its channels. */
#include "tui/views/tensor.h"
#include "tui/views/widgets.h"

#include <math.h>

enum { NUMBER = 12, FIGURE = 10, DIGITS = 5 };

static mt_short_text number_text(double number)
{
    return mt_digits_text(number, DIGITS);
}

static const mt_totals *channels_of(const mt_tensor_state *state)
{
    return state->channel_axis < state->plane.tensor->rank ? state->open->survey.channels[state->channel_axis]
                                                           : NULL;
}

uint64_t mt_tensor_listed_element(const mt_tensor_state *state, size_t item)
{
    return state->form == MT_FORM_WORST ? state->open->survey.worst[item].element
                                        : channels_of(state)[item].worst.element;
}

static mt_cell worst_cell(mt_app *app, size_t item, size_t column)
{
    enum { ELEMENT, RELATIVE = 1 + MT_SIDE_COUNT };
    const mt_open_tensor *open = mt_tensor_state_of(app)->open;
    const mt_tensor *const *sides = open->numbers.sides.of;
    uint64_t element = open->survey.worst[item].element;
    if (column == ELEMENT)
        return (mt_cell){(double)element, MT_PLAIN,
                         mt_element_text(&app->frame, sides[MT_SIDE_MODEL], element)};
    if (column == RELATIVE) {
        double error = open->survey.worst[item].size / fabs(mt_tensor_at(sides[MT_SIDE_REFERENCE], element));
        return (mt_cell){error, mt_error_style(error)};
    }
    double number = mt_tensor_at(sides[column - 1], element);
    return (mt_cell){number, isfinite(number) ? MT_PLAIN : MT_BAD};
}

static mt_cell channel_cell(mt_app *app, size_t item, size_t column)
{
    enum { CHANNEL, PEAK, RMS, WILD, ERROR, SHARE };
    const mt_tensor_state *state = mt_tensor_state_of(app);
    const mt_totals *channel = &channels_of(state)[item];
    const mt_tensor *tensor = state->plane.tensor;
    switch (column) {
    case CHANNEL:
        return (mt_cell){(double)item};
    case PEAK:
        return (mt_cell){channel->peak};
    case RMS:
        return (mt_cell){
            sqrt(channel->squared_size * (double)tensor->dims[state->channel_axis] / (double)tensor->count)};
    case WILD:
        return channel->not_finite ? (mt_cell){(double)channel->not_finite, MT_BAD}
                                   : (mt_cell){0, MT_DIM, "-"};
    case ERROR:
        return (mt_cell){mt_totals_error(channel), mt_error_style(mt_totals_error(channel))};
    case SHARE:
        return (mt_cell){channel->squared_error / state->open->survey.all.squared_error};
    default:
        return (mt_cell){channel->worst.size};
    }
}

mt_sheet mt_tensor_sheet(const mt_app *app)
{
    /* clang-format off */
#define ELEMENT {"element", 2 * NUMBER, mt_whole_cell, true}, {"model", NUMBER, number_text}
#define CHANNEL {"channel", FIGURE - 2, mt_whole_cell, true}, {"peak", FIGURE, mt_error_cell}, \
                {"rms", FIGURE, mt_error_cell}, {"inf, NaN", FIGURE, mt_whole_cell}
    static const mt_column largest[] = {ELEMENT, {0}},
        worst[] = {ELEMENT, {"reference", NUMBER, number_text}, {"difference", NUMBER, number_text},
                   {"relative", FIGURE, mt_error_cell}, {0}},
        sizes[] = {CHANNEL, {0}},
        errors[] = {CHANNEL, {"error", FIGURE, mt_error_cell}, {"share", FIGURE - 2, mt_share_cell},
                    {"largest diff", NUMBER + 1, mt_error_cell}, {0}};
    /* clang-format on */
    mt_tensor_state *state = mt_tensor_state_of(app);
    const mt_survey *survey = &state->open->survey;
    bool compares = survey->sides.of[MT_SIDE_REFERENCE] != NULL;
    if (state->form == MT_FORM_WORST)
        return (mt_sheet){compares ? worst : largest, survey->worst_count, worst_cell, &state->sortings[0],
                          survey->done};
    return (mt_sheet){compares ? errors : sizes,
                      channels_of(state) ? (size_t)state->plane.tensor->dims[state->channel_axis] : 0,
                      channel_cell, &state->sortings[1], survey->done == state->plane.tensor->count};
}
