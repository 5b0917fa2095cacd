/* The arithmetic behind the tensor view and the sorting of lists. */
#include "core/base/text.h"
#include "tests/unit/support/support.h"
#include "tui/views/model/bits.h"
#include "tui/views/model/sorting.h"
#include "tui/views/model/survey.h"

#include <math.h>

static void bits_are_spelt_by_field(void **state)
{
    mt_number_bits bits = mt_bits_of(MT_F16, -0.3333);
    assert_int_equal(bits.bits, 0xb555);
    assert_string_equal(bits.sign, "1");
    assert_string_equal(bits.exponent, "01101");
    assert_string_equal(bits.mantissa, "0101010101");
    assert_true(ldexp(bits.significand, bits.power) == -bits.nearest && bits.power == -2);
    assert_true(mt_bits_of(MT_F16, 1e-7).significand < 1);
    bits = mt_bits_of(MT_E4M3FN, 1000);
    assert_true(isnan(bits.nearest) && bits.below == 448 && isnan(bits.above));
    bits = mt_bits_of(MT_F16, -1e6);
    assert_true(bits.nearest == -INFINITY && bits.above == -65504 && isnan(bits.below));
}

static double decoded(mt_dtype dtype, uint16_t code)
{
    double value;
    mt_convert(dtype, (uint8_t[]){(uint8_t)code, (uint8_t)(code >> 8)}, MT_F64, &value, 1, MT_OVERFLOW);
    return value;
}

static void neighbours_are_the_next_codes(void **state)
{
    static const mt_dtype types[] = {MT_F16,      MT_BF16,   MT_E4M3FN, MT_E4M3FNUZ, MT_E5M2,
                                     MT_E5M2FNUZ, MT_F6E2M3, MT_F6E3M2, MT_F4E2M1};
    for (size_t i = 0; i < MT_COUNT(types); i++)
        for (uint16_t code = 0; decoded(types[i], code) < mt_dtype_row(types[i])->max; code++) {
            double value = decoded(types[i], code), next = decoded(types[i], code + 1);
            assert_int_equal(mt_bits_of(types[i], value).bits, code);
            assert_true(mt_bits_of(types[i], value).above == next &&
                        mt_bits_of(types[i], next).below == value);
            assert_true(mt_bits_of(types[i], -value).below == -next &&
                        mt_bits_of(types[i], -next).above == -value);
        }
}

static const mt_tensor *shaped(uint32_t rank, const int64_t *dims)
{
    return mt_tensor_new(test_arena(), MT_F32, rank, dims);
}

static void a_plane_slices_along_any_two_axes(void **state)
{
    mt_plane kernel = mt_plane_of(shaped(4, (int64_t[]){64, 32, 3, 3})),
             bias = mt_plane_of(shaped(2, (int64_t[]){1, 9}));
    assert_true(kernel.axes[MT_DOWN] == 0 && kernel.axes[MT_ACROSS] == 1);
    assert_true(bias.axes[MT_DOWN] == 1 && mt_plane_size(&bias, MT_ACROSS) == 1);

    mt_plane plane = mt_plane_of(shaped(4, (int64_t[]){2, 3, 8, 10}));
    mt_plane_move(&plane, MT_DOWN, 100);
    mt_plane_move(&plane, MT_ACROSS, 4);
    for (int i = 0; i < 9; i++)
        mt_plane_next_slice(&plane, false);
    assert_string_equal(mt_element_text(test_arena(), plane.tensor, plane.at), "[1, 2, 7, 4]");
    for (int i = 0; i < 3; i++)
        mt_plane_next_slice(&plane, true);
    mt_plane_turn(&plane, MT_ACROSS);
    assert_string_equal(mt_element_text(test_arena(), plane.tensor, mt_plane_element(&plane, 5, 1)),
                        "[1, 2, 5, 4]");

    mt_error err;
    assert_int_equal(mt_element_parse(plane.tensor, "[1, 0,-1,2]", &plane.at, &err), MT_OK);
    assert_int_equal(plane.at, 240 + 70 + 2);
    static const char *const wrong[] = {"2,0,0,0", "0,0,0", "0,0,0,0,0", "0,0,0,x", "0,0,0,-11"};
    for (size_t i = 0; i < MT_COUNT(wrong); i++)
        assert_int_equal(mt_element_parse(plane.tensor, wrong[i], &plane.at, &err), MT_ERR_USAGE);
}

/* All is 2, but for a mask that both have, and two elements of the model. */
static mt_sides two_faults(void)
{
    static const int64_t dims[] = {3, 700, 5};
    static float model[3 * 700 * 5], reference[MT_COUNT(model)];
    for (size_t i = 0; i < MT_COUNT(model); i++)
        model[i] = reference[i] = 2;
    model[1] = reference[1] = -INFINITY;
    model[3500 + 5 * 600 + 4] = 5;
    model[7000 + 5 * 10 + 4] = -2;
    return mt_sides_of(test_arena(), mt_tensor_from(test_arena(), MT_F32, 3, dims, MT_F32, model),
                       mt_tensor_from(test_arena(), MT_F32, 3, dims, MT_F32, reference));
}

static void a_survey_finds_the_worst_and_the_channels(void **state)
{
    mt_survey survey;
    mt_survey_begin(test_arena(), &survey, two_faults());
    while (mt_survey_step(&survey)) {
    }
    assert_int_equal(survey.worst_count, 2);
    assert_true(survey.worst[0].element == 7054 && survey.worst[0].size == 4 && survey.worst[1].size == 3);
    assert_true(survey.all.peak == 5 && survey.all.not_finite == 1);
    assert_true(fabs(mt_totals_error(&survey.all) - 5 / sqrt(4 * 10499.0)) < 1e-12);
    assert_true(fabs(mt_totals_error(&survey.channels[2][4]) - 5 / sqrt(4 * 2100.0)) < 1e-12);
    assert_true(survey.channels[0][0].squared_error == 0 && survey.channels[0][1].squared_error == 9);
    assert_true(survey.channels[1][10].worst.element == 7054 &&
                survey.channels[1][11].worst.element / 5 % 700 == 11);
}

static void one_outlier_shows_on_the_map_whichever_way_it_lies(void **state)
{
    const mt_tensor *difference = two_faults().of[MT_SIDE_DIFFERENCE];
    for (uint32_t down = 0; down < 2; down++) {
        mt_heat heat = {0};
        mt_heat_aim(&heat, difference, (mt_plane){difference, {down, 1 - down}, 4}, 7, 7);
        while (mt_heat_step(&heat)) {
        }
        assert_true(heat.largest[down ? 6 * 3 + 1 : 1 * 7 + 6].element == 6504);
        assert_true(heat.largest[down ? 2 : 14].size == 4);
        mt_heat_scale scale = mt_heat_scale_of(&heat);
        assert_true(scale.low == 3 && scale.high == 4);
        mt_heat_free(&heat);
    }
    static const double sizes[] = {0, 0.5, 1.5, 3, 5, 9, 16};
    static const int shades[] = {0, 1, 1, 2, 3, 4, 4};
    for (size_t i = 0; i < MT_COUNT(sizes); i++)
        assert_int_equal(mt_heat_shade((mt_heat_scale){1, 16}, sizes[i], 5), shades[i]);
}

static void rows_sort_in_whatever_order_they_are_asked_for(void **state)
{
    enum { COUNT = 5000 };
    for (int reversed = 0; reversed < 2; reversed++) {
        mt_sorting sorting = {.reversed = reversed};
        mt_sort_key *keys = mt_sorting_begin(&sorting, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            keys[i].number = i == 17 ? NAN : (double)(i * 7919 % 100);
        assert_int_equal(mt_sorting_item(&sorting, COUNT - 1), 17);
        for (size_t i = 0; i < COUNT - 2; i++) {
            size_t row = i * 13 % (COUNT - 2), a = mt_sorting_item(&sorting, row),
                   b = mt_sorting_item(&sorting, row + 1);
            assert_true(keys[a].number == keys[b].number ? a < b
                                                         : (keys[a].number < keys[b].number) == reversed);
        }
        mt_sorting_forget(&sorting);
    }
}

static void names_sort_by_their_numbers(void **state)
{
    static const char *const rising[] = {"a", "l.2", "l.2.w", "l.9", "l.10", "l.11", "l.19", "l.100", "l.b"};
    mt_sorting sorting = {0};
    mt_sort_key *keys = mt_sorting_begin(&sorting, MT_COUNT(rising));
    for (size_t i = 0; i < MT_COUNT(rising); i++)
        keys[i].text = rising[i * 4 % MT_COUNT(rising)];
    for (size_t row = 0; row < MT_COUNT(rising); row++)
        assert_string_equal(keys[mt_sorting_item(&sorting, row)].text, rising[row]);
    mt_sorting_forget(&sorting);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bits_are_spelt_by_field),
        cmocka_unit_test(neighbours_are_the_next_codes),
        cmocka_unit_test(a_plane_slices_along_any_two_axes),
        cmocka_unit_test(a_survey_finds_the_worst_and_the_channels),
        cmocka_unit_test(one_outlier_shows_on_the_map_whichever_way_it_lies),
        cmocka_unit_test(rows_sort_in_whatever_order_they_are_asked_for),
        cmocka_unit_test(names_sort_by_their_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
