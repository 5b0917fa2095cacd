/* Element types: one table row each. The numbers are ONNX's. */
#ifndef MT_NUMERIC_DTYPE_H
#define MT_NUMERIC_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    MT_UNKNOWN,
    MT_F32,
    MT_U8,
    MT_I8,
    MT_U16,
    MT_I16,
    MT_I32,
    MT_I64,
    MT_STRING,
    MT_BOOL,
    MT_F16,
    MT_F64,
    MT_U32,
    MT_U64,
    MT_C64,
    MT_C128,
    MT_BF16,
    MT_E4M3FN,
    MT_E4M3FNUZ,
    MT_E5M2,
    MT_E5M2FNUZ,
    MT_U4,
    MT_I4,
    MT_F4E2M1,
    MT_E8M0,
    MT_U2,
    MT_I2,
    MT_F6E2M3,
    MT_F6E3M2,
    MT_DTYPE_COUNT,
} mt_dtype;

typedef enum {
    MT_CLASS_NONE,
    MT_CLASS_FLOAT,
    MT_CLASS_SIGNED,
    MT_CLASS_UNSIGNED,
    MT_CLASS_BOOL,
    MT_CLASS_STRING,
    MT_CLASS_COMPLEX,
} mt_dtype_class;

typedef struct {
    const char *name;      /* "f16"; "?" for MT_UNKNOWN */
    const char *onnx_name; /* "FLOAT16" */
    mt_dtype_class class;
    uint8_t bits;        /* 0 for strings */
    uint8_t first_ir;    /* the IR version that brought it */
    uint8_t first_opset; /* the first opset in which an operator takes it */
    double max, lowest;  /* the largest and the most negative finite value; rounded for 64-bit integers */
    /* Floats only: */
    uint8_t exponent_bits, mantissa_bits;
    int16_t bias;
    bool has_inf, has_nan, has_negative_zero;
    double min_normal, min_positive;
} mt_dtype_info;

typedef uint32_t mt_dtype_set;
#define MT_DTYPE_BIT(dtype) ((mt_dtype_set)1 << (dtype))

const mt_dtype_info *mt_dtype_row(mt_dtype dtype);
const char *mt_dtype_name(mt_dtype dtype);

/* MT_UNKNOWN for a number that ONNX has not given out. */
mt_dtype mt_dtype_from_onnx(int64_t number);

/* Our names and the usual spellings (fp16, half, FLOAT16, float8_e4m3fn, PopART's 143 and FLOAT8_152), in any
 * letter case; MT_UNKNOWN for anything else. */
mt_dtype mt_dtype_parse(const char *text);

bool mt_dtype_is_float(mt_dtype dtype);   /* any real floating type, from f4e2m1 to f64 */
bool mt_dtype_is_integer(mt_dtype dtype); /* signed or unsigned; not bool */
bool mt_dtype_is_half(mt_dtype dtype);    /* f16 or bf16 */
bool mt_dtype_is_float8(mt_dtype dtype);  /* the four of opset 19; not e8m0 */

/* Whether every value of `narrow` is exactly a value of `wide`. */
bool mt_dtype_holds_all(mt_dtype wide, mt_dtype narrow);

/* Every whole number from 0 up to this one is exactly a value of the type: 2048 for f16. */
double mt_dtype_exact_integers(mt_dtype dtype);

/* The packed size of `count` elements. False when it overflows, or the type has no fixed size. */
bool mt_dtype_bytes(mt_dtype dtype, uint64_t count, uint64_t *bytes);

#endif
