/* Each loop is inlined once for each arithmetic, so that none has a branch inside. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O3", "no-trapping-math") /* as in core/numeric/kernels.c */
#endif

#include "core/sums/kernels.h"

#include "core/numeric/kernels.h"

#include <math.h>

#define INLINE static inline __attribute__((always_inline))
#define FOR_ITS_ARITHMETIC(loop, ...)                           \
    (arithmetic == MT_IN_F16    ? loop(MT_IN_F16, __VA_ARGS__)  \
     : arithmetic == MT_IN_BF16 ? loop(MT_IN_BF16, __VA_ARGS__) \
                                : loop(MT_IN_FLUSHED_F16, __VA_ARGS__))

#define F16_MAX 65504.0F
#define F16_LEAST_NORMAL 0x1p-14F

INLINE float rounded(mt_arithmetic arithmetic, float number)
{
    uint32_t bits = mt_float_bits(number);
    if (arithmetic == MT_IN_BF16)
        return isnan(number) ? number : mt_bits_float((bits + 0x7fffU + (bits >> 16 & 1)) & 0xffff0000U);

    /* Added to a float whose last bit is worth one step of f16, it is rounded by the processor. */
    float power = mt_bits_float(bits & MT_F32_INF);
    power = power > F16_LEAST_NORMAL ? power : F16_LEAST_NORMAL;
    float anchor = (power < 0x1p16F ? power : 0x1p16F) * 0x1p13F;
    float magnitude = (fabsf(number) + anchor) - anchor;
    magnitude = magnitude > F16_MAX ? INFINITY : magnitude;
    if (arithmetic == MT_IN_FLUSHED_F16)
        magnitude = magnitude < F16_LEAST_NORMAL ? 0 : magnitude;
    return copysignf(magnitude, number);
}

float mt_round_in(mt_arithmetic arithmetic, float number)
{
    return rounded(arithmetic, number);
}

INLINE void round_loop(mt_arithmetic arithmetic, float *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = rounded(arithmetic, numbers[i]);
}

INLINE void add_loop(mt_arithmetic arithmetic, float *restrict sums, const float *restrict terms,
                     size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] = rounded(arithmetic, sums[i] + terms[i]);
}

INLINE void products_loop(mt_arithmetic arithmetic, const float *restrict factors, size_t step,
                          const float *restrict panel, size_t depth, float *restrict sums)
{
    memset(sums, 0, MT_PANEL * sizeof *sums);
    for (size_t k = 0; k < depth; k++, panel += MT_PANEL)
        for (size_t j = 0; j < MT_PANEL; j++)
            sums[j] = rounded(arithmetic, sums[j] + rounded(arithmetic, factors[k * step] * panel[j]));
}

INLINE void peaks_loop(const float *restrict factors, size_t step, const float *restrict panel, size_t depth,
                       float *restrict peaks)
{
    float sums[MT_PANEL] = {0};
    memset(peaks, 0, MT_PANEL * sizeof *peaks);
    for (size_t k = 0; k < depth; k++, panel += MT_PANEL) {
        for (size_t j = 0; j < MT_PANEL; j++) {
            float product = factors[k * step] * panel[j];
            sums[j] += product;
            float larger = fabsf(sums[j]) > fabsf(product) ? fabsf(sums[j]) : fabsf(product);
            peaks[j] = larger > peaks[j] ? larger : peaks[j];
        }
    }
}

/* ---- Portable */

static void round_portable(mt_arithmetic arithmetic, float *numbers, size_t count)
{
    FOR_ITS_ARITHMETIC(round_loop, numbers, count);
}

static void add_portable(mt_arithmetic arithmetic, float *sums, const float *terms, size_t count)
{
    FOR_ITS_ARITHMETIC(add_loop, sums, terms, count);
}

static void products_portable(mt_arithmetic arithmetic, const float *factors, size_t step, const float *panel,
                              size_t depth, float *sums)
{
    FOR_ITS_ARITHMETIC(products_loop, factors, step, panel, depth, sums);
}

static void peaks_portable(const float *factors, size_t step, const float *panel, size_t depth, float *peaks)
{
    peaks_loop(factors, step, panel, depth, peaks);
}

const mt_sum_kernel_set mt_portable_sum_kernels = {round_portable, add_portable, products_portable,
                                                   peaks_portable};

/* ---- AVX2 and F16C. bf16 has no instructions, so its loops are the portable ones, compiled for AVX2. */

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,f16c")))

enum { WIDTH = 8, VECTORS = MT_PANEL / WIDTH };

INLINE AVX2 __m256 rounded_f16c(mt_arithmetic arithmetic, __m256 numbers)
{
    numbers = _mm256_cvtph_ps(_mm256_cvtps_ph(numbers, _MM_FROUND_TO_NEAREST_INT));
    if (arithmetic != MT_IN_FLUSHED_F16)
        return numbers;
    __m256 magnitudes = _mm256_andnot_ps(_mm256_set1_ps(-0.0F), numbers);
    __m256 is_small = _mm256_cmp_ps(magnitudes, _mm256_set1_ps(F16_LEAST_NORMAL), _CMP_LT_OQ);
    return _mm256_xor_ps(numbers, _mm256_and_ps(is_small, magnitudes));
}

INLINE AVX2 void round_f16c(mt_arithmetic arithmetic, float *numbers, size_t count)
{
    for (; arithmetic != MT_IN_BF16 && count >= WIDTH; count -= WIDTH, numbers += WIDTH)
        _mm256_storeu_ps(numbers, rounded_f16c(arithmetic, _mm256_loadu_ps(numbers)));
    round_loop(arithmetic, numbers, count);
}

INLINE AVX2 void add_f16c(mt_arithmetic arithmetic, float *sums, const float *terms, size_t count)
{
    for (; arithmetic != MT_IN_BF16 && count >= WIDTH; count -= WIDTH, sums += WIDTH, terms += WIDTH) {
        __m256 sum = _mm256_add_ps(_mm256_loadu_ps(sums), _mm256_loadu_ps(terms));
        _mm256_storeu_ps(sums, rounded_f16c(arithmetic, sum));
    }
    add_loop(arithmetic, sums, terms, count);
}

/* Eight chains of sums stay in registers, which hides how long each conversion takes. */
INLINE AVX2 void products_f16c(mt_arithmetic arithmetic, const float *factors, size_t step,
                               const float *panel, size_t depth, float *sums)
{
    if (arithmetic == MT_IN_BF16) {
        products_loop(arithmetic, factors, step, panel, depth, sums);
        return;
    }
    __m256 chains[VECTORS] = {0};
    for (size_t k = 0; k < depth; k++, panel += MT_PANEL) {
        __m256 factor = _mm256_set1_ps(factors[k * step]);
#pragma GCC unroll 8
        for (size_t v = 0; v < VECTORS; v++) {
            __m256 product =
                rounded_f16c(arithmetic, _mm256_mul_ps(factor, _mm256_loadu_ps(panel + v * WIDTH)));
            chains[v] = rounded_f16c(arithmetic, _mm256_add_ps(chains[v], product));
        }
    }
    for (size_t v = 0; v < VECTORS; v++)
        _mm256_storeu_ps(sums + v * WIDTH, chains[v]);
}

static AVX2 void round_avx2(mt_arithmetic arithmetic, float *numbers, size_t count)
{
    FOR_ITS_ARITHMETIC(round_f16c, numbers, count);
}

static AVX2 void add_avx2(mt_arithmetic arithmetic, float *sums, const float *terms, size_t count)
{
    FOR_ITS_ARITHMETIC(add_f16c, sums, terms, count);
}

static AVX2 void products_avx2(mt_arithmetic arithmetic, const float *factors, size_t step,
                               const float *panel, size_t depth, float *sums)
{
    FOR_ITS_ARITHMETIC(products_f16c, factors, step, panel, depth, sums);
}

static AVX2 void peaks_avx2(const float *factors, size_t step, const float *panel, size_t depth, float *peaks)
{
    peaks_loop(factors, step, panel, depth, peaks);
}

const mt_sum_kernel_set *mt_sum_kernels(void)
{
    static const mt_sum_kernel_set avx2 = {round_avx2, add_avx2, products_avx2, peaks_avx2};
    return mt_kernels() == &mt_portable_kernels ? &mt_portable_sum_kernels : &avx2;
}
#else
const mt_sum_kernel_set *mt_sum_kernels(void)
{
    return &mt_portable_sum_kernels;
}
#endif
