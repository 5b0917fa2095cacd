/* Types, conversion and scanning. tests/oracle/test_formats.py compares the formats with ml_dtypes. */
#include "tests/unit/support/support.h"

#include "core/graph/tensor_stats.h"
#include "core/numeric/kernels.h"

#include <math.h>

static const mt_dtype signed_formats[] = {MT_F16,      MT_BF16,   MT_E4M3FN, MT_E4M3FNUZ, MT_E5M2,
                                          MT_E5M2FNUZ, MT_F6E2M3, MT_F6E3M2, MT_F4E2M1};

static uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 32);
}

/* Bit patterns of every kind, with many ties, at an odd address. */
static const uint8_t *noise(size_t count)
{
    uint8_t *bytes = MT_NEW_ARRAY(test_arena(), uint8_t, count * sizeof(float) + 1) + 1;
    uint64_t seed = count;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = next_random(&seed) & (UINT32_MAX << next_random(&seed) % 24);
        memcpy(bytes + i * sizeof bits, &bits, sizeof bits);
    }
    return bytes;
}

/* Values like a trained layer's: few exponents, and some zeros. */
static float *bell(size_t count, float spread)
{
    float *values = MT_NEW_ARRAY(test_arena(), float, count);
    uint64_t seed = count;
    for (size_t i = 0; i < count; i++) {
        double sum = (double)next_random(&seed) + next_random(&seed);
        values[i] = i % 97 ? spread * (float)(sum / UINT32_MAX - 1) : 0;
    }
    return values;
}

static const mt_tensor *vector_of(mt_dtype dtype, const void *elements, size_t count)
{
    mt_tensor *tensor = mt_tensor_new(test_arena(), dtype, 1, (int64_t[]){(int64_t)count});
    tensor->bytes = elements;
    tensor->size = count * mt_dtype_row(dtype)->bits / 8;
    return tensor;
}

static void types_parse_in_their_usual_spellings(void **state)
{
    for (mt_dtype dtype = MT_F32; dtype < MT_DTYPE_COUNT; dtype++) {
        assert_int_equal(mt_dtype_parse(mt_dtype_name(dtype)), dtype);
        assert_int_equal(mt_dtype_parse(mt_dtype_row(dtype)->onnx_name), dtype);
    }
    assert_int_equal(mt_dtype_parse("Half"), MT_F16);
    assert_int_equal(mt_dtype_parse("float8_e4m3fn"), MT_E4M3FN);
    assert_int_equal(mt_dtype_parse("143"), MT_E4M3FNUZ);
    assert_int_equal(mt_dtype_parse("FLOAT8_152"), MT_E5M2FNUZ);
    assert_int_equal(mt_dtype_parse("f1"), MT_UNKNOWN);
    assert_int_equal(mt_dtype_parse("f160"), MT_UNKNOWN);
    assert_int_equal(mt_dtype_parse(""), MT_UNKNOWN);
}

static void holds_all_agrees_with_trying_every_code(void **state)
{
    static uint16_t codes[1 << 16];
    static double values[MT_COUNT(codes)];
    for (mt_dtype narrow = MT_F32; narrow < MT_DTYPE_COUNT; narrow++) {
        unsigned bits = mt_dtype_row(narrow)->bits;
        if (!bits || bits > 16)
            continue;
        size_t count = (size_t)1 << bits;
        for (size_t code = 0; code < count; code++) {
            codes[code] = (uint16_t)code;
            mt_convert(narrow, &codes[code], MT_F64, &values[code], 1, MT_OVERFLOW);
        }
        for (mt_dtype wide = MT_F32; wide < MT_DTYPE_COUNT; wide++) {
            if (!mt_dtype_is_float(wide) && !mt_dtype_is_integer(wide))
                continue;
            bool holds = true;
            for (size_t code = 0; code < count && holds; code += bits == 16 ? 31 : 1) {
                double value = values[code], back = mt_round(wide, value, MT_OVERFLOW);
                holds = isnan(value) ? isnan(back) : back == value && !signbit(back) == !signbit(value);
            }
            assert_int_equal(mt_dtype_holds_all(wide, narrow), holds);
        }
    }
    assert_true(mt_dtype_holds_all(MT_F64, MT_I32));
    assert_false(mt_dtype_holds_all(MT_F32, MT_I32));
    assert_false(mt_dtype_holds_all(MT_F64, MT_I64));
    assert_false(mt_dtype_holds_all(MT_I64, MT_U64));
}

static void sizes_round_up_and_do_not_wrap(void **state)
{
    uint64_t bytes;
    assert_true(mt_dtype_bytes(MT_F6E2M3, 5, &bytes) && bytes == 4);
    assert_true(mt_dtype_bytes(MT_I2, 5, &bytes) && bytes == 2);
    assert_false(mt_dtype_bytes(MT_F32, UINT64_MAX / 2, &bytes));
    assert_false(mt_dtype_bytes(MT_STRING, 1, &bytes));
}

static void integers_convert_exactly_or_clamp(void **state)
{
    const int64_t numbers[] = {INT64_MAX, INT64_MAX - 1, -1, INT64_MIN};
    uint64_t as_u64[4];
    mt_convert(MT_I64, numbers, MT_U64, as_u64, 4, MT_OVERFLOW);
    assert_memory_equal(as_u64, ((uint64_t[]){INT64_MAX, INT64_MAX - 1, 0, 0}), sizeof as_u64);

    uint8_t nibbles[2];
    mt_convert(MT_I64, numbers + 1, MT_I4, nibbles, 3, MT_OVERFLOW);
    assert_memory_equal(nibbles, "\xf7\x08", 2);

    int64_t back[4];
    mt_convert(MT_F64, (double[]){1e30, -1e30, NAN, -2.9}, MT_I64, back, 4, MT_OVERFLOW);
    assert_memory_equal(back, ((int64_t[]){INT64_MAX, INT64_MIN, 0, -2}), sizeof back);
    assert_true(mt_round(MT_BOOL, 0.25, MT_OVERFLOW) == 1);
}

static void a_large_integer_rounds_once(void **state)
{
    int64_t just_above_a_tie = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1;
    float rounded;
    mt_convert(MT_I64, &just_above_a_tie, MT_F32, &rounded, 1, MT_OVERFLOW);
    assert_true(rounded == 0x1p60F + 0x1p37F);
}

static void the_range_is_tested_after_rounding(void **state)
{
    assert_false(mt_overflows(MT_E4M3FN, 464));
    assert_true(mt_overflows(MT_E4M3FN, 464.001));
    assert_true(isnan(mt_round(MT_E4M3FN, 465, MT_OVERFLOW)));
    assert_true(mt_round(MT_E4M3FN, -INFINITY, MT_SATURATE) == -448);
    assert_true(mt_overflows(MT_F16, -65520) && !mt_overflows(MT_F16, 65519.99) &&
                !mt_overflows(MT_F16, INFINITY));
    assert_true(mt_underflows(MT_F16, 0x1p-25) && !mt_underflows(MT_F16, 0x1.0001p-25) &&
                !mt_underflows(MT_F16, 0));
    assert_int_equal(mt_fitting_log2_scale(MT_E4M3FN, 1), 8);
    assert_int_equal(mt_fitting_log2_scale(MT_E4M3FN, 1.9), 7);
}

static void the_chosen_kernels_convert_as_the_portable_ones_do(void **state)
{
    enum { COUNT = 200003 };
    static uint8_t ours[COUNT * sizeof(float)], portable[sizeof ours];
    const mt_kernel_set *fast = mt_kernels(), *plain = &mt_portable_kernels;
    if (fast == plain)
        skip();
    const uint8_t *in = noise(COUNT);
    for (size_t i = 0; i < 2 * MT_COUNT(signed_formats); i++) {
        mt_float_layout format = mt_layout_of(signed_formats[i / 2], i % 2 ? MT_SATURATE : MT_OVERFLOW);
        bool half = mt_dtype_is_half(format.dtype);
        (half ? fast->encode16 : fast->encode8)(&format, in, ours, COUNT);
        (half ? plain->encode16 : plain->encode8)(&format, in, portable, COUNT);
        assert_int_equal(memcmp(ours, portable, half ? 2 * COUNT : COUNT), 0);
        (half ? fast->decode16 : fast->decode8)(&format, in, ours, COUNT);
        (half ? plain->decode16 : plain->decode8)(&format, in, portable, COUNT);
        assert_int_equal(memcmp(ours, portable, sizeof ours), 0);
    }
}

static void the_chosen_kernels_scan_as_the_portable_ones_do(void **state)
{
    const mt_kernel_set *sets[] = {mt_kernels(), &mt_portable_kernels};
    if (sets[0] == sets[1])
        skip();
    struct {
        uint64_t histogram[MT_HISTOGRAM_BINS], between;
        mt_extremes extremes;
        uint8_t bins[MT_BLOCK];
    } results[2] = {0};
    const uint8_t *in = noise(MT_BLOCK);
    for (size_t i = 0; i < 2; i++) {
        results[i].extremes = sets[i]->survey(in, MT_BLOCK - 3, results[i].bins);
        sets[i]->tally(results[i].bins, 0, MT_HISTOGRAM_BINS - 1, results[i].histogram, 0);
        results[i].between = sets[i]->count_between(in, MT_BLOCK - 3, 1, mt_float_bits(1));
    }
    assert_memory_equal(&results[0], &results[1], sizeof results[0]);
}

static void rounding_in_place_equals_rounding_each(void **state)
{
    enum { COUNT = MT_BLOCK + 9 };
    float before[COUNT], after[COUNT];
    memcpy(before, noise(COUNT), sizeof before);
    for (size_t format = 0; format < MT_COUNT(signed_formats); format++) {
        memcpy(after, before, sizeof after);
        mt_round_floats(signed_formats[format], after, after, COUNT, MT_OVERFLOW);
        for (size_t i = 0; i < COUNT; i++) {
            double expected = mt_round(signed_formats[format], before[i], MT_OVERFLOW);
            assert_true(after[i] == expected || (isnan(after[i]) && isnan(expected)));
        }
    }
}

/* f64 is scanned one element at a time, by other code. */
static void assert_scans_as_f64(mt_dtype dtype, const void *elements, size_t count)
{
    double *wide = MT_NEW_ARRAY(test_arena(), double, count);
    mt_convert(dtype, elements, MT_F64, wide, count, MT_OVERFLOW);
    mt_stats expected, got;
    mt_stats_init(&expected);
    mt_stats_add(&expected, MT_F64, wide, count);
    const mt_tensor *tensor = vector_of(dtype, elements, count);
    for (int again = 0; again < 2; again++) {
        mt_tensor_stats(tensor, &got);
        assert_memory_equal(&got, &expected, sizeof got);
    }
    mt_range range = mt_tensor_range(tensor), expected_range = mt_stats_range(&expected);
    assert_memory_equal(&range, &expected_range, sizeof range);

    for (size_t i = 0; i < (count > 100000 ? 1 : MT_COUNT(signed_formats)); i++) {
        mt_loss expected_loss = {0}, loss = mt_tensor_loss(tensor, signed_formats[i]);
        mt_loss_add(&expected_loss, signed_formats[i], MT_F64, wide, count);
        assert_memory_equal(&loss, &expected_loss, sizeof loss);
    }
}

static void every_path_of_the_scan_agrees(void **state)
{
    assert_scans_as_f64(MT_F32, noise(30001), 30001);
    assert_scans_as_f64(MT_F32, bell(30001, 1e-4F), 30001);
    assert_scans_as_f64(MT_F32, bell(2500001, 1e5F), 2500001);
    assert_scans_as_f64(MT_F32, (float[]){-3, -0.0F, -1}, 3);
    assert_scans_as_f64(MT_F32, (float[]){-3, -1}, 2);
    assert_scans_as_f64(MT_F32, (float[]){3, 1}, 2);
    assert_scans_as_f64(MT_F32, (float[]){0, 0}, 2);
    for (size_t i = 0; i < MT_COUNT(signed_formats); i++)
        assert_scans_as_f64(signed_formats[i], noise(5000), 5000);
}

static void a_sweep_makes_tensors_ready(void **state)
{
    const mt_tensor *tensors[] = {vector_of(MT_F32, bell(100000, 1), 100000),
                                  vector_of(MT_I32, noise(100000), 100000),
                                  vector_of(MT_F32, bell(1100000, 1), 1100000)};
    assert_false(mt_tensor_stats_ready(tensors[0]) || mt_tensor_stats_ready(tensors[2]));
    mt_tensors_scan(tensors, MT_COUNT(tensors));
    assert_true(mt_tensor_stats_ready(tensors[0]) && mt_tensor_stats_ready(tensors[2]));
    assert_int_equal(mt_tensor_range(tensors[0]).zero, 100000 / 97 + 1);
    assert_int_equal(mt_tensor_range(tensors[2]).count, 1100000);
}

static void a_sparse_tensor_counts_the_zeros_it_leaves_out(void **state)
{
    mt_tensor *sparse = mt_tensor_new(test_arena(), MT_F32, 1, (int64_t[]){INT64_C(1) << 40});
    sparse->storage = MT_STORED_SPARSE;
    sparse->source = vector_of(MT_F32, (float[]){2, 1e5F}, 2);
    sparse->indices = mt_tensor_ints(test_arena(), 2, (int64_t[]){3, 9});
    mt_range range = mt_tensor_range(sparse);
    assert_true(range.min == 0 && range.max == 1e5 && range.zero == sparse->count - 2);
    assert_int_equal(mt_tensor_loss(sparse, MT_F16).overflow, 1);
}

static void rounding_error_follows_the_scale(void **state)
{
    const mt_tensor *tensor = vector_of(MT_F32, (float[]){896, NAN, INFINITY}, 3);
    assert_true(mt_tensor_rounding_error(tensor, MT_E4M3FN, 0) == 0.5);
    assert_true(mt_tensor_rounding_error(tensor, MT_E4M3FN, -1) == 0);
    assert_true(mt_tensor_rounding_error(vector_of(MT_F64, (double[]){1e300}, 1), MT_F16, 0) > 0.99);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_parse_in_their_usual_spellings),
        cmocka_unit_test(holds_all_agrees_with_trying_every_code),
        cmocka_unit_test(sizes_round_up_and_do_not_wrap),
        cmocka_unit_test(integers_convert_exactly_or_clamp),
        cmocka_unit_test(a_large_integer_rounds_once),
        cmocka_unit_test(the_range_is_tested_after_rounding),
        cmocka_unit_test(the_chosen_kernels_convert_as_the_portable_ones_do),
        cmocka_unit_test(the_chosen_kernels_scan_as_the_portable_ones_do),
        cmocka_unit_test(rounding_in_place_equals_rounding_each),
        cmocka_unit_test(every_path_of_the_scan_agrees),
        cmocka_unit_test(a_sweep_makes_tensors_ready),
        cmocka_unit_test(a_sparse_tensor_counts_the_zeros_it_leaves_out),
        cmocka_unit_test(rounding_error_follows_the_scale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
