/* Turning one weight into codes and scales. Nothing here knows of graphs. */
#ifndef MT_QUANTIZE_CODING_H
#define MT_QUANTIZE_CODING_H

#include "core/graph/tensor.h"
#include "core/numeric/format.h"

typedef struct {
    const mt_tensor *weight; /* dense, not empty, and of f32, f16 or bf16 */
    const mt_format *format;
    uint32_t summed, channel; /* the axis that the product sums over, and that of its output channels */
    uint32_t block;           /* elements of `summed` to a scale, or 0 */
    bool per_channel;         /* without blocks; otherwise the tensor has one scale */
    bool pow2;                /* float8 scales are powers of two */
    bool seven_bits;          /* i8 keeps within 64, so that two products with a u8 fit 16 bits */
    bool in_rows;             /* an i4 matrix is laid out for MatMulNBits */
    bool zero_points;         /* each scale of integers has one; otherwise the code of 0 is 0 */
} mt_scheme;

/* In the types and shapes that DequantizeLinear, or MatMulNBits, takes. */
typedef struct {
    const mt_tensor *codes, *scales;
    const mt_tensor *zero_points, *second_scale; /* or NULL */
} mt_coded;

/* Why the weight's numbers cannot be coded so, or NULL. The functions below want a scheme that passes. */
const char *mt_scheme_refusal(mt_arena *arena, const mt_scheme *scheme);

/* The bytes of its codes, scales and zero points. */
uint64_t mt_scheme_bytes(const mt_scheme *scheme);

/* Scales from the weight alone, and each number to its nearest level. Codes are made when they are read; so
 * is all the rest with `in_rows`. */
mt_coded mt_code_nearest(mt_arena *arena, const mt_scheme *scheme);

/* What the weight meets along `summed`: sums over `count` vectors x. */
typedef struct {
    uint64_t count;
    const float *squares;  /* of each x[k] */
    const float *products; /* or NULL: x[j] * x[k], for j <= k, at j * length + k */
} mt_inputs_seen;

/* The scales, and with `products` the rounding, that give the least error in the product. Writes the
 * mt_scheme_bytes that mt_code_from_bytes reads. Says whether errors were passed on. */
bool mt_code_fit(const mt_scheme *scheme, const mt_inputs_seen *seen, uint8_t *bytes);

/* The tensors point into `bytes`. */
mt_coded mt_code_from_bytes(mt_arena *arena, const mt_scheme *scheme, const uint8_t *bytes);

#endif
