/* Formats: the ways to store numbers that a user can name. A format is an element type, and for the narrow
 * ones how scales go with it. To add one, add a row to a group below: the table, help and completion follow.
 */
#ifndef MT_NUMERIC_FORMAT_H
#define MT_NUMERIC_FORMAT_H

#include "core/numeric/dtype.h"

typedef enum {
    MT_FORMAT_WIDE = 1,     /* what the others are made from */
    MT_FORMAT_HALF = 2,     /* models compute in it, with no scale */
    MT_FORMAT_FLOAT8 = 4,   /* a scale for the tensor or for each channel */
    MT_FORMAT_TINY = 8,     /* an element type of the block formats, on its own */
    MT_FORMAT_INTEGER = 16, /* evenly spaced levels, under a scale and perhaps a zero point */
    MT_FORMAT_BLOCKED = 32, /* the format fixes the block and the scale's type */
} mt_format_kind;

typedef struct {
    const char *name;
    mt_format_kind kind;
    mt_dtype element;
    uint32_t block; /* how many elements share a scale (for integers, a default); 0: a tensor or a channel */
    mt_dtype scale; /* MT_UNKNOWN: the model's own float type, if there is a scale */
    bool second_scale; /* one more, in f32, multiplies all the others */
} mt_format;

/* clang-format off */
#define MT_WIDE_FORMATS(ROW, OR) \
    ROW("f32", MT_FORMAT_WIDE, MT_F32) OR \
    ROW("f64", MT_FORMAT_WIDE, MT_F64)
#define MT_HALF_FORMATS(ROW, OR) \
    ROW("f16", MT_FORMAT_HALF, MT_F16) OR \
    ROW("bf16", MT_FORMAT_HALF, MT_BF16)
#define MT_FLOAT8_FORMATS(ROW, OR) \
    ROW("e4m3fn", MT_FORMAT_FLOAT8, MT_E4M3FN) OR \
    ROW("e4m3fnuz", MT_FORMAT_FLOAT8, MT_E4M3FNUZ) OR \
    ROW("e5m2", MT_FORMAT_FLOAT8, MT_E5M2) OR \
    ROW("e5m2fnuz", MT_FORMAT_FLOAT8, MT_E5M2FNUZ)
#define MT_TINY_FORMATS(ROW, OR) \
    ROW("f6e2m3", MT_FORMAT_TINY, MT_F6E2M3) OR \
    ROW("f6e3m2", MT_FORMAT_TINY, MT_F6E3M2) OR \
    ROW("f4e2m1", MT_FORMAT_TINY, MT_F4E2M1) OR \
    ROW("e8m0", MT_FORMAT_TINY, MT_E8M0)
#define MT_INTEGER_FORMATS(ROW, OR) \
    ROW("i8", MT_FORMAT_INTEGER, MT_I8) OR \
    ROW("i4", MT_FORMAT_INTEGER, MT_I4, 32)
#define MT_BLOCKED_FORMATS(ROW, OR) \
    ROW("mxfp8", MT_FORMAT_BLOCKED, MT_E4M3FN, 32, MT_E8M0) OR \
    ROW("mxfp4", MT_FORMAT_BLOCKED, MT_F4E2M1, 32, MT_E8M0) OR \
    ROW("nvfp4", MT_FORMAT_BLOCKED, MT_F4E2M1, 16, MT_E4M3FN, true)
/* clang-format on */

/* The groups' names as string literals, "f16|bf16", for the choices of a parameter. */
#define MT_FORMAT_NAME(name, ...) name
#define MT_WIDE_CHOICES MT_WIDE_FORMATS(MT_FORMAT_NAME, "|")
#define MT_HALF_CHOICES MT_HALF_FORMATS(MT_FORMAT_NAME, "|")
#define MT_FLOAT8_CHOICES MT_FLOAT8_FORMATS(MT_FORMAT_NAME, "|")
#define MT_SCALED_CHOICES \
    MT_FLOAT8_CHOICES "|" MT_INTEGER_FORMATS(MT_FORMAT_NAME, "|") "|" MT_BLOCKED_FORMATS(MT_FORMAT_NAME, "|")

/* The next format of one of `kinds` (mt_format_kind, or-ed), or NULL. Start with NULL. */
const mt_format *mt_format_next(const mt_format *after, unsigned kinds);

/* By name in any letter case, or by any spelling of a plain format's type. NULL for anything else. */
const mt_format *mt_format_parse(const char *text);

/* The blocked format that these make; failing that, the element type's own; or NULL, as for u8. */
const mt_format *mt_format_of(mt_dtype element, uint64_t block, mt_dtype scale);

#endif
