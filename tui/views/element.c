/* The element under the cursor: its numbers, its bits, and where it falls in each format. */
#include "tui/views/model/bits.h"
#include "tui/views/tensor.h"
#include "tui/views/widgets.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    NAME_WIDTH = 8,
    BITS_WIDTH = 18,
    NUMBER_WIDTH = 15,
    FEWEST_DIGITS = 6,
    ALL_DIGITS = 17,
    WIDEST_SPELT = 16
};

mt_short_text mt_digits_text(double number, int digits)
{
    mt_short_text text = {"NaN"};
    if (!isnan(number))
        snprintf(text.chars, sizeof text.chars, "%.*g",
                 fabs(number) < 1e6 && number == floor(number) ? mt_clamp(digits, FEWEST_DIGITS, ALL_DIGITS)
                                                               : digits,
                 number);
    return text;
}

static int digits_of(mt_dtype dtype)
{
    return mt_dtype_is_float(dtype) ? mt_clamp(mt_digits_of(dtype), FEWEST_DIGITS, ALL_DIGITS) : ALL_DIGITS;
}

static void put_named(mt_pen *pen, const char *name, mt_style style, double number, int digits)
{
    mt_putf(pen, MT_DIM, "%s ", name);
    mt_putf(pen, style, "%s  ", mt_digits_text(number, digits).chars);
}

static void put_sides(mt_pen *pen, const mt_numbers *numbers, uint64_t element)
{
    const mt_tensor *const *sides = numbers->sides.of;
    double model = mt_tensor_at(sides[MT_SIDE_MODEL], element);
    put_named(pen, "model", MT_BOLD, model, digits_of(numbers->dtype));
    if (!sides[MT_SIDE_REFERENCE])
        return;
    double difference = mt_tensor_at(sides[MT_SIDE_DIFFERENCE], element);
    put_named(pen, "reference", MT_PLAIN, mt_tensor_at(sides[MT_SIDE_REFERENCE], element),
              digits_of(sides[MT_SIDE_REFERENCE]->dtype));
    put_named(pen, "difference", MT_PLAIN, difference, 3);
    if (difference == 0 || !isfinite(difference) || !mt_dtype_is_float(numbers->dtype))
        return;
    double step = mt_step_at(numbers->dtype, model);
    if (numbers->quant.codes) {
        mt_coded_element coded = mt_coded_at(&numbers->quant, element);
        mt_dtype code = numbers->quant.codes->dtype;
        step = fabs(coded.scale) * (mt_dtype_is_float(code) ? mt_step_at(code, coded.code) : 1);
    }
    mt_putf(pen, MT_DIM, "%s steps", mt_brief_text(fabs(difference) / step).chars);
}

static bool has_fields(mt_dtype dtype)
{
    return mt_dtype_is_float(dtype) && mt_dtype_row(dtype)->lowest < 0;
}

static void put_fields(mt_pen *pen, const mt_number_bits *bits)
{
    mt_putf(pen, MT_BAD, "%s ", bits->sign);
    mt_putf(pen, MT_ACCENT, "%s ", bits->exponent);
    mt_put(pen, MT_GOOD, bits->mantissa);
}

static void put_own_bits(mt_pen *pen, mt_dtype dtype, double number)
{
    mt_number_bits bits = mt_bits_of(dtype, number);
    mt_putf(pen, mt_dtype_style(dtype), "%s ", mt_dtype_name(dtype));
    const char *const fields[][2] = {
        {"sign", bits.sign}, {"exponent", bits.exponent}, {"mantissa", bits.mantissa}};
    static const mt_style styles[] = {MT_BAD, MT_ACCENT, MT_GOOD};
    for (size_t i = 0; i < MT_COUNT(fields); i++) {
        mt_putf(pen, MT_DIM, "%s ", fields[i][0]);
        mt_putf(pen, styles[i], "%s ", fields[i][1]);
    }
    if (isfinite(number) && number != 0)
        mt_putf(pen, MT_DIM, "= %.4g x 2^%d%s", copysign(bits.significand, number), bits.power,
                bits.significand < 1 ? ", subnormal" : "");
}

static void put_code(mt_page *page, const mt_quant_data *quant, uint64_t element)
{
    mt_coded_element coded = mt_coded_at(quant, element);
    mt_dtype dtype = quant->codes->dtype;
    mt_pen *pen = mt_page_line(page);
    put_named(pen, "code", mt_dtype_style(dtype), coded.code, digits_of(dtype));
    if (quant->recipe.zero_points)
        put_named(pen, "zero point", MT_PLAIN, coded.zero, FEWEST_DIGITS);
    put_named(pen, "scale", MT_PLAIN, coded.scale, 5);
    if (has_fields(dtype))
        put_own_bits(mt_page_line(page), dtype, coded.code);
}

static void put_neighbour(mt_pen *pen, mt_style style, double number, mt_dtype dtype)
{
    mt_put_right(pen, NUMBER_WIDTH, style,
                 isnan(number) && style == MT_DIM ? "-" : mt_digits_text(number, digits_of(dtype)).chars);
}

static void put_format(mt_pen *pen, mt_dtype dtype, double number)
{
    mt_number_bits bits = mt_bits_of(dtype, number);
    mt_put_left(pen, NAME_WIDTH, mt_dtype_style(dtype), mt_dtype_name(dtype));
    mt_pen fields = mt_pen_column(pen, BITS_WIDTH);
    if (mt_dtype_row(dtype)->bits > WIDEST_SPELT)
        mt_putf(&fields, MT_DIM, "0x%08" PRIx64, bits.bits);
    else
        put_fields(&fields, &bits);
    const char *fate = mt_overflows(dtype, number)    ? "overflows"
                       : mt_underflows(dtype, number) ? "becomes 0"
                                                      : NULL;
    put_neighbour(pen, MT_DIM, bits.below, dtype);
    put_neighbour(pen, fate ? MT_BAD : MT_PLAIN, bits.nearest, dtype);
    put_neighbour(pen, MT_DIM, bits.above, dtype);
    double error = bits.nearest == number ? 0 : fabs((bits.nearest - number) / number);
    if (mt_pen_room(pen) > NAME_WIDTH)
        mt_put_right(pen, NAME_WIDTH + 1, fate ? MT_BAD : mt_error_style(error),
                     fate ? fate : mt_error_cell(error).chars);
}

static void put_formats(mt_page *page, const char *whose, double number)
{
    static const char *const heads[] = {"below", "nearest", "above"};
    mt_pen *pen = mt_page_line(page);
    mt_put_left(pen, NAME_WIDTH + 1 + BITS_WIDTH, MT_DIM | MT_UNDERLINED, whose);
    for (size_t i = 0; i < MT_COUNT(heads); i++)
        mt_put_right(pen, NUMBER_WIDTH, MT_DIM | MT_UNDERLINED, heads[i]);
    if (mt_pen_room(pen) > NAME_WIDTH)
        mt_put_right(pen, NAME_WIDTH + 1, MT_DIM | MT_UNDERLINED, "error");
    unsigned kinds = MT_FORMAT_HALF | MT_FORMAT_FLOAT8 | MT_FORMAT_TINY;
    for (const mt_format *format = NULL; (format = mt_format_next(format, kinds));)
        if (has_fields(format->element))
            put_format(mt_page_line(page), format->element, number);
    put_format(mt_page_line(page), MT_F32, number);
}

/* The formats take the reference, where there is one: it is what they would have to hold. */
void mt_tensor_draw_element(mt_app *app, mt_box box)
{
    const mt_tensor_state *state = mt_tensor_state_of(app);
    const mt_numbers *numbers = &state->open->numbers;
    const mt_tensor *model = numbers->sides.of[MT_SIDE_MODEL],
                    *reference = numbers->sides.of[MT_SIDE_REFERENCE];
    uint64_t element = state->plane.at;
    mt_page page = mt_pane_begin(
        box, mt_arena_printf(&app->frame, "Element %s", mt_element_text(&app->frame, model, element)),
        app->detail_scroll);
    put_sides(mt_page_line(&page), numbers, element);
    if (numbers->quant.codes)
        put_code(&page, &numbers->quant, element);
    else if (has_fields(numbers->dtype))
        put_own_bits(mt_page_line(&page), numbers->dtype, mt_tensor_at(model, element));
    put_formats(&page, reference ? "the reference in" : "in each format",
                mt_tensor_at(reference ? reference : model, element));
    mt_pane_end(app, &page);
}
