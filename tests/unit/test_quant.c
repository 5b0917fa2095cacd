#include "core/analysis/quant_data.h"
#include "passes/calibration.h"
#include "tests/unit/support/support.h"

#include <string.h>

static mt_quant view_of(const mt_graph *graph, const char *codes)
{
    mt_quant quant;
    assert_true(mt_quant_of_codes(graph, test_value(graph, codes), &quant));
    return quant;
}

static const mt_tensor *numbers_of(const mt_graph *graph, const char *codes)
{
    mt_quant quant = view_of(graph, codes);
    mt_quant_data data;
    const char *problem = mt_quant_read(test_arena(), graph, &quant, &data);
    if (problem)
        fail_msg("%s", problem);
    return data.numbers;
}

static void assert_elements(const mt_tensor *tensor, size_t count, const double *want)
{
    assert_int_equal(tensor->count, count);
    for (size_t first = 0; first < count; first++) { /* a read may begin anywhere */
        double got[16];
        mt_tensor_read(tensor, first, count - first, MT_F64, got);
        for (size_t i = first; i < count; i++)
            assert_float_equal(got[i - first], want[i], 0);
    }
}

#define NUMBERS(...) MT_COUNT(((const double[]){__VA_ARGS__})), ((const double[]){__VA_ARGS__})

static void formats_are_found_by_name_and_by_parts(void **state)
{
    assert_string_equal(MT_FLOAT8_CHOICES, "e4m3fn|e4m3fnuz|e5m2|e5m2fnuz");
    for (const mt_format *format = NULL; (format = mt_format_next(format, ~0U));) {
        assert_ptr_equal(mt_format_parse(format->name), format);
        assert_ptr_equal(mt_format_of(format->element, format->block, format->scale), format);
        if (format->kind != MT_FORMAT_BLOCKED)
            assert_string_equal(format->name, mt_dtype_name(format->element));
    }
    assert_string_equal(mt_format_parse("half")->name, "f16");
    assert_string_equal(mt_format_of(MT_E4M3FN, 32, MT_F32)->name, "e4m3fn");
    assert_null(mt_format_parse("mxfp5"));
}

static void blocks_on_any_axis_may_end_short(void **state)
{
    const mt_graph *graph =
        test_graph("weight q i4[3,2] 1 2 3 4 5 -6; weight s f32[2,2] 1 10 100 1000;"
                   "weight z i4[2,2] 0 1; y = DequantizeLinear(q, s, z) axis=0 block_size=2;"
                   "weight r i8[2,3] 1 2 3 4 5 6; u = DequantizeLinear(r, s) block_size=2;"
                   "output y; output u");
    assert_elements(numbers_of(graph, "q"), NUMBERS(1, 10, 3, 30, 400, -7000));
    assert_elements(numbers_of(graph, "r"), NUMBERS(1, 2, 30, 400, 500, 6000));
    assert_elements(mt_tensor_transpose(test_arena(), numbers_of(graph, "q")),
                    NUMBERS(1, 3, 400, 10, 30, -7000));
}

static void packed_rows_lose_their_padding(void **state)
{
    const mt_graph *graph = test_graph(
        "opset com.microsoft 1; input x f32[1,3]; weight q u8[2,1,4] 228 0 0 0 27 0;"
        "weight s f32[2] 1 -2; y = com.microsoft.MatMulNBits(x, q, s) K=3 N=2 bits=2 block_size=16;"
        "output y");
    mt_quant quant = view_of(graph, "q");
    assert_string_equal(mt_quant_text(test_arena(), &quant), "i2 in blocks of 16");
    assert_elements(numbers_of(graph, "q"), NUMBERS(-2, -1, 0, -2, 0, 2));
}

static void a_stack_of_matrices_is_transposed_one_by_one(void **state)
{
    const mt_graph *graph =
        test_graph("weight a u4[2,2,3] 1 2 3 4 5 6 7 8 9 10 11 12; weight b u8[3,1] 1 2 3");
    assert_elements(mt_tensor_transpose(test_arena(), test_value(graph, "a")->tensor),
                    NUMBERS(1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12));
    assert_elements(mt_tensor_transpose(test_arena(), test_value(graph, "b")->tensor), NUMBERS(1, 2, 3));
}

static void a_transpose_is_read_in_any_range(void **state)
{
    enum { ROWS = 3, COLUMNS = 1500, COUNT = 2 * ROWS * COLUMNS };
    float *numbers = MT_NEW_ARRAY(test_arena(), float, COUNT),
          *got = MT_NEW_ARRAY(test_arena(), float, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        numbers[i] = (float)i;
    const mt_tensor *stored =
        mt_tensor_from(test_arena(), MT_I16, 3, (const int64_t[]){2, ROWS, COLUMNS}, MT_F32, numbers);
    const mt_tensor *turned =
        mt_tensor_transpose(test_arena(), mt_tensor_derive(test_arena(), stored, MT_F32, NULL));
    const size_t ranges[][2] = {{0, COUNT}, {1, 1}, {2, 2}, {4, COUNT - 5}, {COUNT / 2 - 1, 8}};
    for (size_t r = 0; r < MT_COUNT(ranges); r++) {
        mt_tensor_read(turned, ranges[r][0], ranges[r][1], MT_F32, got);
        for (size_t i = 0, at = ranges[r][0]; i < ranges[r][1]; i++, at++) {
            size_t within = at % (COUNT / 2);
            assert_int_equal((size_t)got[i], at - within + within % ROWS * COLUMNS + within / ROWS);
        }
    }
}

static void a_node_spells_each_of_its_tensors(void **state)
{
    const mt_graph *graph = test_graph(
        "opset com.microsoft 1; input a u8[1]; input b u8[1]; weight s f32[] 1; weight t f32[] 2;"
        "weight z u8[] 0; y = com.microsoft.QLinearConcat(s, z, a, s, z, b, t, z) axis=0; output y");
    const mt_node *node = mt_value_producer(graph, test_value(graph, "y"));
    mt_quant quant;
    assert_true(mt_quant_at(graph, node, 2, &quant));
    assert_string_equal(quant.scale->name, "t");
    assert_false(mt_quant_at(graph, node, 3, &quant));
    assert_int_equal(view_of(graph, "y").role, MT_QUANT_RESULT);
    assert_true(mt_takes_scale(node, 6) && mt_takes_zero_point(node, 7) && !mt_takes_scale(node, 5));
}

static void scales_of_the_run_give_a_view_and_no_numbers(void **state)
{
    const mt_graph *graph =
        test_graph("opset trt 1; input x f32[2,16]; weight g f32[] 1;"
                   "q, s = trt.TRT_FP4DynamicQuantize(x, g) block_size=16; output q; output s");
    mt_quant quant = view_of(graph, "q");
    mt_recipe recipe;
    assert_string_equal(mt_quant_text(test_arena(), &quant), "nvfp4");
    assert_contains(mt_quant_recipe(test_arena(), graph, &quant, 2, (const int64_t[]){2, 16}, &recipe),
                    "'s' is computed at run time");
}

static void parts_that_do_not_fit_are_reported_and_not_read(void **state)
{
    static const char *const broken[] = {
        "weight q u8[2,1,7] 0; weight s f32[2] 1; weight z u8[2] 0",
        "weight q u8[2,1,8] 0; weight s f32[3] 1; weight z u8[2] 0",
        "weight q u8[2,1,8] 0; weight s f32[2] 1; weight z u8[1] 0",
    };
    for (size_t i = 0; i < MT_COUNT(broken); i++) {
        const mt_graph *graph = test_graph(mt_arena_printf(
            test_arena(),
            "opset com.microsoft 1; input x f32[1,16]; %s;"
            "y = com.microsoft.MatMulNBits(x, q, s, z) K=16 N=2 bits=4 block_size=16; output y",
            broken[i]));
        mt_quant quant = view_of(graph, "q");
        mt_quant_data data;
        assert_contains(mt_quant_read(test_arena(), graph, &quant, &data), "elements; expected");
        assert_non_null(test_finding(test_check(graph, MT_UNKNOWN), "quant-scale"));
    }
}

static mt_status all_reach_448(mt_arena *arena, const mt_graph *graph, const mt_calibration *asked,
                               const mt_observed **out, mt_error *err)
{
    assert_string_equal(asked->inputs, "samples");
    mt_observed *seen = MT_NEW_ARRAY(arena, mt_observed, mt_graph_value_limit(graph));
    MT_EACH_VALUE (value, graph)
        seen[value->id] = (mt_observed){true, 0, 448, 448};
    *out = seen;
    return MT_OK;
}

static void a_pass_is_calibrated_by_whoever_runs_it(void **state)
{
    const mt_graph *graph = test_graph("input x f32[2,2]; weight w f32[2,2] 1 2; y = MatMul(x, w); output y");
    assert_contains(test_refusal(graph, "fp8-quantize --inputs samples"), "needs a run");
    mt_use_calibrator(all_reach_448);
    const mt_graph *result = test_apply(graph, "fp8-quantize --inputs samples");
    assert_float_equal(mt_tensor_at(test_value(result, "x_scale")->tensor, 0), 1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formats_are_found_by_name_and_by_parts),
        cmocka_unit_test(blocks_on_any_axis_may_end_short),
        cmocka_unit_test(packed_rows_lose_their_padding),
        cmocka_unit_test(a_stack_of_matrices_is_transposed_one_by_one),
        cmocka_unit_test(a_transpose_is_read_in_any_range),
        cmocka_unit_test(a_node_spells_each_of_its_tensors),
        cmocka_unit_test(scales_of_the_run_give_a_view_and_no_numbers),
        cmocka_unit_test(parts_that_do_not_fit_are_reported_and_not_read),
        cmocka_unit_test(a_pass_is_calibrated_by_whoever_runs_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
