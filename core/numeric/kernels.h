/* The inner loops of conversion and scanning, private to core/numeric and its tests. Each exists in a
 * portable form and, on x86-64, for AVX2 with F16C; the two give the same bits. All buffers may be unaligned.
 */
#ifndef MT_NUMERIC_KERNELS_H
#define MT_NUMERIC_KERNELS_H

#include "core/numeric/convert.h"

#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tensors are read in place, which needs a little-endian machine"
#endif

/* Elements handled at once: a block of f32 and what is made from it stay in the first-level cache. */
enum { MT_BLOCK = 2048 };

/* The length of the block that begins at element `done` of `count`. */
static inline size_t mt_block_length(size_t count, size_t done)
{
    return count - done < MT_BLOCK ? count - done : MT_BLOCK;
}

enum { MT_F32_MANTISSA = 23, MT_F32_BIAS = 127, MT_F32_INF = 0x7f800000, MT_F32_MAGNITUDE = 0x7fffffff };

static inline uint32_t mt_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float mt_bits_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Item `index` of an array of unsigned integers that are `width` bytes each: 1, 2, 4 or 8. */
static inline __attribute__((always_inline)) uint64_t mt_load(const void *items, size_t index, size_t width)
{
    const uint8_t *at = (const uint8_t *)items + index * width;
    uint16_t two;
    uint32_t four;
    uint64_t eight;
    switch (width) {
    case sizeof two:
        memcpy(&two, at, sizeof two);
        return two;
    case sizeof four:
        memcpy(&four, at, sizeof four);
        return four;
    case sizeof eight:
        memcpy(&eight, at, sizeof eight);
        return eight;
    default:
        return *at;
    }
}

static inline __attribute__((always_inline)) void mt_store(void *items, size_t index, size_t width,
                                                           uint64_t eight)
{
    uint8_t *at = (uint8_t *)items + index * width;
    uint16_t two = (uint16_t)eight;
    uint32_t four = (uint32_t)eight;
    switch (width) {
    case sizeof two:
        memcpy(at, &two, sizeof two);
        break;
    case sizeof four:
        memcpy(at, &four, sizeof four);
        break;
    case sizeof eight:
        memcpy(at, &eight, sizeof eight);
        break;
    default:
        *at = (uint8_t)eight;
    }
}

static inline float mt_float_at(const void *floats, size_t index)
{
    return mt_bits_float((uint32_t)mt_load(floats, index, sizeof(float)));
}

/* A signed float format narrower than f32, as the constants that its branch-free conversions need. */
typedef struct {
    mt_dtype dtype;
    int32_t dropped;     /* the mantissa bits that f32 has and it has not */
    int32_t rebias;      /* an f32's magnitude bits less this, shifted, are a normal value's code */
    int32_t normal_from; /* magnitude bits of its least normal value; 0 where its subnormals are f32's too */
    float step;          /* between subnormals */
    int32_t sign, zero_sign, nan_sign; /* the sign bit, or 0 for a zero or a NaN that has none */
    int32_t max_code, overflow_code, inf_code, nan_code, payload_mask;
} mt_float_layout;

mt_float_layout mt_layout_of(mt_dtype dtype, mt_overflow overflow);

/* The extremes of a block of f32, as bit patterns. */
typedef struct {
    int32_t signed_max;    /* the largest value, if any has no sign bit */
    uint32_t unsigned_max; /* the most negative value, if any has one */
    uint32_t below_least;  /* one less than the least magnitude that is not zero */
    uint32_t zeros;
} mt_extremes;

typedef struct {
    const char *name;
    /* Between f32 and codes of two bytes or of one. */
    void (*encode16)(const mt_float_layout *format, const void *floats, void *codes, size_t count);
    void (*encode8)(const mt_float_layout *format, const void *floats, void *codes, size_t count);
    void (*decode16)(const mt_float_layout *format, const void *codes, void *floats, size_t count);
    void (*decode8)(const mt_float_layout *format, const void *codes, void *floats, size_t count);
    /* Of at most MT_BLOCK floats. Also writes each one's histogram bin; a zero gets 255. */
    mt_extremes (*survey)(const void *floats, size_t count, uint8_t *bins);
    /* Adds to histogram[first..last] how many of MT_BLOCK bins have each number. Meanwhile it prefetches the
     * block of floats at `upcoming`, which need not be readable. */
    void (*tally)(const uint8_t *bins, unsigned first, unsigned last, uint64_t *histogram,
                  uintptr_t upcoming);
    /* How many of at most MT_BLOCK floats have magnitude bits in [low, high]. */
    uint32_t (*count_between)(const void *floats, size_t count, uint32_t low, uint32_t high);
} mt_kernel_set;

extern const mt_kernel_set mt_portable_kernels;

/* The fastest set that this processor runs. */
const mt_kernel_set *mt_kernels(void);

#endif
