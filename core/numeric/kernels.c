/* Each loop is written once, without branches, so that compilers vectorise it for any processor. The AVX2 set
 * is the same loops compiled for that target, but for f16, which has instructions of its own. */
#if defined(__GNUC__) && !defined(__clang__)
/* At -O2, gcc leaves loops of unknown length scalar. It also keeps a branch around any float operation that
 * might trap, and we never look at exception flags. */
#pragma GCC optimize("O3", "no-trapping-math")
#endif

#include "core/numeric/kernels.h"

#include <assert.h>

#define INLINE static inline __attribute__((always_inline))

enum { F32_QUIET_NAN = 0x7fc00000, NO_CODE = -1, CACHE_LINE = 64, LANES = 32 };

mt_float_layout mt_layout_of(mt_dtype dtype, mt_overflow overflow)
{
    const mt_dtype_info *row = mt_dtype_row(dtype);
    assert(row->class == MT_CLASS_FLOAT && row->bits <= 16 && dtype != MT_E8M0);

    mt_float_layout format = {
        .dtype = dtype,
        .dropped = MT_F32_MANTISSA - row->mantissa_bits,
        .rebias = (MT_F32_BIAS - row->bias) << MT_F32_MANTISSA,
        .sign = 1 << (row->bits - 1),
    };
    if (format.rebias) {
        format.normal_from = (int32_t)mt_float_bits((float)row->min_normal);
        format.step = (float)row->min_positive;
    }
    format.zero_sign = row->has_negative_zero ? format.sign : 0;
    format.nan_sign = row->has_nan ? format.sign : 0;
    format.max_code = ((int32_t)mt_float_bits((float)row->max) - format.rebias) >> format.dropped;
    format.inf_code = row->has_inf ? format.max_code + 1 : NO_CODE;
    format.payload_mask = row->bits == 16 ? (1 << row->mantissa_bits) - 1 : 0;

    /* The code after the largest value's is inf, or else NaN. In FNUZ formats that is the code of -0. */
    int32_t beyond = row->has_nan ? format.max_code + 1 : format.max_code;
    format.nan_code = row->has_inf ? beyond | 1 << (row->mantissa_bits - 1) : beyond;
    format.overflow_code = overflow == MT_SATURATE ? format.max_code : beyond;
    return format;
}

/* ---- One element */

/* `yes` or `no`, in a way that leaves no branch for the vectoriser to refuse. */
INLINE int32_t pick(bool condition, int32_t yes, int32_t no)
{
    int32_t mask = -(int32_t)condition;
    return (yes & mask) | (no & ~mask);
}

INLINE uint32_t encode(mt_float_layout format, uint32_t bits)
{
    int32_t magnitude = (int32_t)(bits & MT_F32_MAGNITUDE);

    /* Just under half a unit, and one more for an odd value, rounds ties to even. */
    uint32_t nudge = (1U << (format.dropped - 1)) - 1 + (((uint32_t)magnitude >> format.dropped) & 1);
    int32_t normal = (int32_t)(((uint32_t)magnitude - (uint32_t)format.rebias + nudge) >> format.dropped);

    /* Added to a float whose last bit is worth one step, a subnormal is rounded by the processor. */
    float anchor = format.step * 0x1p23F;
    int32_t subnormal =
        (int32_t)(mt_float_bits(mt_bits_float((uint32_t)magnitude) + anchor) - mt_float_bits(anchor));

    int32_t code = pick(magnitude < format.normal_from, subnormal, normal);
    code = pick(code > format.max_code, format.overflow_code, code);
    int32_t sign = pick(code == 0, format.zero_sign, format.sign);

    bool is_nan = magnitude > MT_F32_INF;
    code = pick(is_nan, format.nan_code | ((magnitude >> format.dropped) & format.payload_mask), code);
    sign = pick(is_nan, format.nan_sign, sign);
    return (uint32_t)(code | pick((int32_t)bits < 0, sign, 0));
}

INLINE uint32_t decode(mt_float_layout format, uint32_t code)
{
    int32_t magnitude = (int32_t)code & (format.sign - 1);
    int32_t normal = (magnitude << format.dropped) + format.rebias;
    int32_t subnormal = (int32_t)mt_float_bits((float)magnitude * format.step);
    int32_t nan = F32_QUIET_NAN | (magnitude & format.payload_mask) << format.dropped;

    int32_t bits = pick(normal < format.normal_from, subnormal, normal);
    int32_t lone_nan = format.zero_sign ? NO_CODE : format.sign;
    bits = pick((magnitude > format.max_code) | ((int32_t)code == lone_nan), nan, bits);
    bits = pick(magnitude == format.inf_code, MT_F32_INF, bits);
    return (uint32_t)bits | (uint32_t)pick((int32_t)code >= format.sign, INT32_MIN, 0);
}

/* ---- Loops */

INLINE void encode_all(mt_float_layout format, const void *restrict floats, void *restrict codes,
                       size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++)
        mt_store(codes, i, width, encode(format, (uint32_t)mt_load(floats, i, sizeof(float))));
}

INLINE void decode_all(mt_float_layout format, const void *restrict codes, void *restrict floats,
                       size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++)
        mt_store(floats, i, sizeof(float), decode(format, (uint32_t)mt_load(codes, i, width)));
}

/* bf16 is the upper half of an f32, so it needs no case for subnormals or for overflow to inf. */
INLINE void encode_bf16(const void *restrict floats, void *restrict codes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)mt_load(floats, i, sizeof(float));
        uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
        bool is_nan = (int32_t)(bits & MT_F32_MAGNITUDE) > MT_F32_INF;
        mt_store(codes, i, 2,
                 (uint32_t)pick(is_nan, (int32_t)(bits | F32_QUIET_NAN), (int32_t)rounded) >> 16);
    }
}

INLINE void decode_bf16(const void *restrict codes, void *restrict floats, size_t count)
{
    for (size_t i = 0; i < count; i++)
        mt_store(floats, i, sizeof(float), (uint32_t)mt_load(codes, i, 2) << 16);
}

INLINE bool overflows_to_inf(const mt_float_layout *format)
{
    return format->overflow_code == format->inf_code;
}

INLINE void encode16(const mt_float_layout *format, const void *floats, void *codes, size_t count)
{
    if (format->dtype == MT_BF16 && overflows_to_inf(format))
        encode_bf16(floats, codes, count);
    else
        encode_all(*format, floats, codes, count, 2);
}

INLINE void decode16(const mt_float_layout *format, const void *codes, void *floats, size_t count)
{
    if (format->dtype == MT_BF16)
        decode_bf16(codes, floats, count);
    else
        decode_all(*format, codes, floats, count, 2);
}

INLINE void encode8(const mt_float_layout *format, const void *floats, void *codes, size_t count)
{
    encode_all(*format, floats, codes, count, 1);
}

INLINE void decode8(const mt_float_layout *format, const void *codes, void *floats, size_t count)
{
    decode_all(*format, codes, floats, count, 1);
}

INLINE mt_extremes survey(const void *restrict floats, size_t count, uint8_t *restrict bins)
{
    int32_t signed_max = INT32_MIN;
    uint32_t unsigned_max = 0, below_least = UINT32_MAX, zeros = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)mt_load(floats, i, sizeof(float));
        uint32_t below = (bits & MT_F32_MAGNITUDE) - 1; /* a zero wraps round, out of the way */
        signed_max = (int32_t)bits > signed_max ? (int32_t)bits : signed_max;
        unsigned_max = bits > unsigned_max ? bits : unsigned_max;
        below_least = below < below_least ? below : below_least;
        zeros += below >> 31;
        bins[i] = (uint8_t)(below >> MT_F32_MANTISSA);
    }
    return (mt_extremes){signed_max, unsigned_max, below_least, zeros};
}

/* Weights span few exponents, so comparing a vector of bins with each beats incrementing one at a time. */
INLINE void tally(const uint8_t *restrict bins, unsigned first, unsigned last, uint64_t *restrict histogram,
                  uintptr_t upcoming)
{
    static_assert(MT_BLOCK / LANES <= UINT8_MAX, "a lane counts in one byte");
    const uintptr_t end = upcoming + MT_BLOCK * sizeof(float);
    for (unsigned bin = first; bin <= last; bin++) {
        for (int line = 0; line < 12 && upcoming < end; line++, upcoming += CACHE_LINE)
            __builtin_prefetch((const void *)upcoming); /* NOLINT(performance-no-int-to-ptr) */

        uint8_t lanes[LANES] = {0};
        for (size_t row = 0; row < MT_BLOCK; row += LANES)
            for (size_t lane = 0; lane < LANES; lane++)
                lanes[lane] += bins[row + lane] == (uint8_t)bin;
        uint16_t total = 0;
        for (size_t lane = 0; lane < LANES; lane++)
            total += lanes[lane];
        histogram[bin] += total;
    }
}

INLINE uint32_t count_between(const void *floats, size_t count, uint32_t low, uint32_t high)
{
    uint32_t total = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)((uint32_t)mt_load(floats, i, sizeof(float)) & MT_F32_MAGNITUDE);
        total += (magnitude >= (int32_t)low) & (magnitude <= (int32_t)high);
    }
    return total;
}

const mt_kernel_set mt_portable_kernels = {"portable", encode16, encode8, decode16,
                                           decode8,    survey,   tally,   count_between};

/* ---- AVX2 and F16C */

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>

#define AVX2 static __attribute__((target("avx2,f16c")))

AVX2 void encode16_avx2(const mt_float_layout *format, const void *floats, void *codes, size_t count)
{
    const char *in = floats;
    char *out = codes;
    if (format->dtype == MT_F16 && overflows_to_inf(format)) {
        for (; count >= 8; count -= 8, in += sizeof(__m256), out += sizeof(__m128i)) {
            __m256 wide = _mm256_castsi256_ps(_mm256_loadu_si256((const void *)in));
            _mm_storeu_si128((void *)out, _mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
        }
    }
    encode16(format, in, out, count);
}

AVX2 void decode16_avx2(const mt_float_layout *format, const void *codes, void *floats, size_t count)
{
    const char *in = codes;
    char *out = floats;
    if (format->dtype == MT_F16) {
        for (; count >= 8; count -= 8, in += sizeof(__m128i), out += sizeof(__m256)) {
            __m256 wide = _mm256_cvtph_ps(_mm_loadu_si128((const void *)in));
            _mm256_storeu_si256((void *)out, _mm256_castps_si256(wide));
        }
    }
    decode16(format, in, out, count);
}

AVX2 void encode8_avx2(const mt_float_layout *format, const void *floats, void *codes, size_t count)
{
    encode8(format, floats, codes, count);
}

AVX2 void decode8_avx2(const mt_float_layout *format, const void *codes, void *floats, size_t count)
{
    decode8(format, codes, floats, count);
}

AVX2 mt_extremes survey_avx2(const void *floats, size_t count, uint8_t *bins)
{
    return survey(floats, count, bins);
}

AVX2 void tally_avx2(const uint8_t *bins, unsigned first, unsigned last, uint64_t *histogram,
                     uintptr_t upcoming)
{
    tally(bins, first, last, histogram, upcoming);
}

AVX2 uint32_t count_between_avx2(const void *floats, size_t count, uint32_t low, uint32_t high)
{
    return count_between(floats, count, low, high);
}

static const mt_kernel_set avx2_kernels = {"avx2",       encode16_avx2, encode8_avx2, decode16_avx2,
                                           decode8_avx2, survey_avx2,   tally_avx2,   count_between_avx2};

static bool has_avx2_and_f16c(void)
{
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

const mt_kernel_set *mt_kernels(void)
{
    static const mt_kernel_set *_Atomic chosen; /* asking the processor is slow in a virtual machine */
    const mt_kernel_set *set = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (!set) {
        set = has_avx2_and_f16c() ? &avx2_kernels : &mt_portable_kernels;
        atomic_store_explicit(&chosen, set, memory_order_relaxed);
    }
    return set;
}
#else
const mt_kernel_set *mt_kernels(void)
{
    return &mt_portable_kernels;
}
#endif
