/* The inner loops of narrow sums. Each exists in a portable form and, on x86-64, for AVX2 with F16C; the two
 * give the same numbers. The product of two 16-bit floats is exact in f32, and their sum is near enough to
 * exact that rounding it again gives what 16-bit hardware gives. */
#ifndef MT_SUMS_KERNELS_H
#define MT_SUMS_KERNELS_H

#include <stddef.h>

typedef enum { MT_IN_F16, MT_IN_FLUSHED_F16, MT_IN_BF16, MT_ARITHMETIC_COUNT } mt_arithmetic;

/* A panel holds `depth` rows of so many columns, whose sums are made side by side. */
enum { MT_PANEL = 64 };

typedef struct {
    void (*round)(mt_arithmetic arithmetic, float *numbers, size_t count);
    /* sums[i] += terms[i], rounded. They do not overlap. */
    void (*add)(mt_arithmetic arithmetic, float *sums, const float *terms, size_t count);
    /* sums[j] is the sum over k of factors[k * step] * panel[k][j], with each product and each sum rounded.
     */
    void (*products)(mt_arithmetic arithmetic, const float *factors, size_t step, const float *panel,
                     size_t depth, float *sums);
    /* The same in f32, giving for each column the largest magnitude that a product or a partial sum has. */
    void (*peaks)(const float *factors, size_t step, const float *panel, size_t depth, float *peaks);
} mt_sum_kernel_set;

extern const mt_sum_kernel_set mt_portable_sum_kernels;

/* The fastest set that this processor runs. */
const mt_sum_kernel_set *mt_sum_kernels(void);

float mt_round_in(mt_arithmetic arithmetic, float number);

#endif
