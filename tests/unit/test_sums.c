/* The inner loops of narrow sums. Whole operators are judged in tests/oracle/test_narrow_sums.py. */
#include "core/numeric/kernels.h"
#include "core/sums/kernels.h"
#include "tests/unit/support/support.h"

#include <math.h>

enum { DEPTH = 37, COUNT = DEPTH * MT_PANEL };

static void assert_same(float got, float wanted)
{
    assert_true(isnan(wanted) ? isnan(got) : mt_float_bits(got) == mt_float_bits(wanted));
}

/* A third of the f32 that lie on, just below or just above a value of the type or a tie between two. */
static void rounding_is_that_of_the_type(void **state)
{
    for (uint32_t high = 0; high < 1U << 20; high += 3) {
        for (uint32_t near = 0; near < 3; near++) {
            float x = mt_bits_float((high << 12) + near - 1), half, brain;
            mt_round_floats(MT_F16, &x, &half, 1, MT_OVERFLOW);
            mt_round_floats(MT_BF16, &x, &brain, 1, MT_OVERFLOW);
            assert_same(mt_round_in(MT_IN_F16, x), half);
            assert_same(mt_round_in(MT_IN_BF16, x), brain);
            assert_same(mt_round_in(MT_IN_FLUSHED_F16, x), fabsf(half) < 0x1p-14F ? copysignf(0, x) : half);
        }
    }
}

static void fill(float *numbers, size_t count, int exponent, uint32_t *seed)
{
    for (size_t i = 0; i < count; i++) {
        *seed = *seed * 1664525U + 1013904223U;
        numbers[i] = ldexpf((float)(*seed >> 21) - 1024, exponent - 10);
    }
}

/* From products that are subnormal to sums that overflow both ways. */
static void both_sets_give_the_same_numbers(void **state)
{
    const mt_sum_kernel_set *sets[] = {&mt_portable_sum_kernels, mt_sum_kernels()};
    uint32_t seed = 1;
    for (mt_arithmetic in = 0; in < MT_ARITHMETIC_COUNT; in++) {
        for (int exponent = -14; exponent <= 16; exponent++) {
            static float panel[COUNT], factors[2 * DEPTH], made[2][4][COUNT];
            fill(panel, COUNT, exponent, &seed);
            fill(factors, MT_COUNT(factors), exponent / 4, &seed);
            for (size_t s = 0; s < 2; s++) {
                sets[s]->products(in, factors, 2, panel, DEPTH, made[s][0]);
                sets[s]->peaks(factors, 2, panel, DEPTH, made[s][1]);
                for (size_t i = 0; i < COUNT; i++)
                    made[s][2][i] = made[s][3][i] = panel[i] * 1.3F;
                sets[s]->round(in, made[s][2], COUNT - 3);
                sets[s]->add(in, made[s][3], panel + 1, COUNT - 3);
            }
            for (size_t i = 0; i < (size_t)4 * COUNT; i++)
                assert_same(made[1][i / COUNT][i % COUNT], made[0][i / COUNT][i % COUNT]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_is_that_of_the_type),
        cmocka_unit_test(both_sets_give_the_same_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
