#include "core/numeric/dtype.h"

#include "core/base/error.h"

#include <assert.h>
#include <ctype.h>
#include <float.h>
#include <string.h>

/* clang-format off */
#define FLOAT_ROW(name, onnx, bits, ir, opset, max, exponent, mantissa, bias, inf, nan, minus_zero, normal, least) \
    {name, onnx, MT_CLASS_FLOAT, bits, ir, opset, max, -(max), exponent, mantissa, bias, inf, nan, minus_zero, normal, least}

static const mt_dtype_info rows[] = {
    [MT_UNKNOWN]  = {"?",      "UNDEFINED",  MT_CLASS_NONE},
    [MT_STRING]   = {"string", "STRING",     MT_CLASS_STRING,   0,   1,  1},
    [MT_C64]      = {"c64",    "COMPLEX64",  MT_CLASS_COMPLEX,  64,  1,  1,  FLT_MAX, -FLT_MAX},
    [MT_C128]     = {"c128",   "COMPLEX128", MT_CLASS_COMPLEX,  128, 1,  1,  DBL_MAX, -DBL_MAX},
    [MT_BOOL]     = {"bool",   "BOOL",       MT_CLASS_BOOL,     8,   1,  1,  1, 0},
    [MT_U2]       = {"u2",     "UINT2",      MT_CLASS_UNSIGNED, 2,   13, 25, 3, 0},
    [MT_U4]       = {"u4",     "UINT4",      MT_CLASS_UNSIGNED, 4,   10, 21, 15, 0},
    [MT_U8]       = {"u8",     "UINT8",      MT_CLASS_UNSIGNED, 8,   1,  1,  UINT8_MAX, 0},
    [MT_U16]      = {"u16",    "UINT16",     MT_CLASS_UNSIGNED, 16,  1,  1,  UINT16_MAX, 0},
    [MT_U32]      = {"u32",    "UINT32",     MT_CLASS_UNSIGNED, 32,  1,  1,  UINT32_MAX, 0},
    [MT_U64]      = {"u64",    "UINT64",     MT_CLASS_UNSIGNED, 64,  1,  1,  0x1p64, 0},
    [MT_I2]       = {"i2",     "INT2",       MT_CLASS_SIGNED,   2,   13, 25, 1, -2},
    [MT_I4]       = {"i4",     "INT4",       MT_CLASS_SIGNED,   4,   10, 21, 7, -8},
    [MT_I8]       = {"i8",     "INT8",       MT_CLASS_SIGNED,   8,   1,  1,  INT8_MAX, INT8_MIN},
    [MT_I16]      = {"i16",    "INT16",      MT_CLASS_SIGNED,   16,  1,  1,  INT16_MAX, INT16_MIN},
    [MT_I32]      = {"i32",    "INT32",      MT_CLASS_SIGNED,   32,  1,  1,  INT32_MAX, INT32_MIN},
    [MT_I64]      = {"i64",    "INT64",      MT_CLASS_SIGNED,   64,  1,  1,  0x1p63, -0x1p63},

    /*                         name        ONNX's name       bits IR opset max         exp man bias  inf    NaN    -0     normal    least */
    [MT_F64]      = FLOAT_ROW("f64",      "DOUBLE",         64, 1,  1,  DBL_MAX,    11, 52, 1023, true,  true,  true,  DBL_MIN,  0x1p-1074),
    [MT_F32]      = FLOAT_ROW("f32",      "FLOAT",          32, 1,  1,  FLT_MAX,    8,  23, 127,  true,  true,  true,  0x1p-126, 0x1p-149),
    [MT_F16]      = FLOAT_ROW("f16",      "FLOAT16",        16, 1,  1,  65504,      5,  10, 15,   true,  true,  true,  0x1p-14,  0x1p-24),
    [MT_BF16]     = FLOAT_ROW("bf16",     "BFLOAT16",       16, 4,  13, 0x1.fep127, 8,  7,  127,  true,  true,  true,  0x1p-126, 0x1p-133),
    [MT_E4M3FN]   = FLOAT_ROW("e4m3fn",   "FLOAT8E4M3FN",   8,  9,  19, 448,        4,  3,  7,    false, true,  true,  0x1p-6,   0x1p-9),
    [MT_E4M3FNUZ] = FLOAT_ROW("e4m3fnuz", "FLOAT8E4M3FNUZ", 8,  9,  19, 240,        4,  3,  8,    false, true,  false, 0x1p-7,   0x1p-10),
    [MT_E5M2]     = FLOAT_ROW("e5m2",     "FLOAT8E5M2",     8,  9,  19, 57344,      5,  2,  15,   true,  true,  true,  0x1p-14,  0x1p-16),
    [MT_E5M2FNUZ] = FLOAT_ROW("e5m2fnuz", "FLOAT8E5M2FNUZ", 8,  9,  19, 57344,      5,  2,  16,   false, true,  false, 0x1p-15,  0x1p-17),
    [MT_F6E2M3]   = FLOAT_ROW("f6e2m3",   "FLOAT6E2M3",     6,  14, 28, 7.5,        2,  3,  1,    false, false, true,  1,        0x1p-3),
    [MT_F6E3M2]   = FLOAT_ROW("f6e3m2",   "FLOAT6E3M2",     6,  14, 28, 28,         3,  2,  3,    false, false, true,  0x1p-2,   0x1p-4),
    [MT_F4E2M1]   = FLOAT_ROW("f4e2m1",   "FLOAT4E2M1",     4,  11, 23, 6,          2,  1,  1,    false, false, true,  1,        0x1p-1),

    /* Powers of two alone: no sign and no zero. */
    [MT_E8M0]     = {"e8m0", "FLOAT8E8M0", MT_CLASS_FLOAT, 8, 12, 24, 0x1p127, 0x1p-127, 8, 0, 127, false, true, false, 0x1p-127, 0x1p-127},
};
/* clang-format on */

static_assert(MT_COUNT(rows) == MT_DTYPE_COUNT, "one row for each type");
static_assert(MT_DTYPE_COUNT <= 8 * sizeof(mt_dtype_set), "one bit for each type");

/* Spellings besides our name and ONNX's, without their underscores and hyphens. */
static const struct {
    const char *spelling;
    mt_dtype dtype;
} aliases[] = {
    {"fp64", MT_F64},
    {"float64", MT_F64},
    {"fp32", MT_F32},
    {"float32", MT_F32},
    {"single", MT_F32},
    {"fp16", MT_F16},
    {"half", MT_F16},
    {"bfloat", MT_BF16},
    {"e4m3", MT_E4M3FN},
    {"fp8e4m3", MT_E4M3FN},
    {"fp8e4m3fn", MT_E4M3FN},
    {"f8e4m3fn", MT_E4M3FN},
    {"fp8e4m3fnuz", MT_E4M3FNUZ},
    {"f8e4m3fnuz", MT_E4M3FNUZ},
    {"143", MT_E4M3FNUZ},
    {"float8143", MT_E4M3FNUZ},
    {"fp8e5m2", MT_E5M2},
    {"f8e5m2", MT_E5M2},
    {"fp8e5m2fnuz", MT_E5M2FNUZ},
    {"f8e5m2fnuz", MT_E5M2FNUZ},
    {"152", MT_E5M2FNUZ},
    {"float8152", MT_E5M2FNUZ},
    {"float8e8m0fnu", MT_E8M0},
    {"e2m3", MT_F6E2M3},
    {"float6e2m3fn", MT_F6E2M3},
    {"e3m2", MT_F6E3M2},
    {"float6e3m2fn", MT_F6E3M2},
    {"fp4", MT_F4E2M1},
    {"e2m1", MT_F4E2M1},
    {"float4e2m1fn", MT_F4E2M1},
    {"boolean", MT_BOOL},
};

const mt_dtype_info *mt_dtype_row(mt_dtype dtype)
{
    assert((unsigned)dtype < MT_DTYPE_COUNT);
    return &rows[dtype];
}

const char *mt_dtype_name(mt_dtype dtype)
{
    return mt_dtype_row(dtype)->name;
}

mt_dtype mt_dtype_from_onnx(int64_t number)
{
    return number > 0 && number < MT_DTYPE_COUNT ? (mt_dtype)number : MT_UNKNOWN;
}

static bool spells(const char *text, const char *spelling)
{
    for (; *text; text++) {
        if (*text == '_' || *text == '-')
            continue;
        if (tolower((unsigned char)*text) != tolower((unsigned char)*spelling++))
            return false;
    }
    return !*spelling;
}

mt_dtype mt_dtype_parse(const char *text)
{
    if (!isalnum((unsigned char)*text))
        return MT_UNKNOWN;
    for (int dtype = MT_UNKNOWN + 1; dtype < MT_DTYPE_COUNT; dtype++)
        if (spells(text, rows[dtype].name) || spells(text, rows[dtype].onnx_name))
            return (mt_dtype)dtype;
    for (size_t i = 0; i < MT_COUNT(aliases); i++)
        if (spells(text, aliases[i].spelling))
            return aliases[i].dtype;
    return MT_UNKNOWN;
}

bool mt_dtype_is_float(mt_dtype dtype)
{
    return mt_dtype_row(dtype)->class == MT_CLASS_FLOAT;
}

bool mt_dtype_is_integer(mt_dtype dtype)
{
    mt_dtype_class class = mt_dtype_row(dtype)->class;
    return class == MT_CLASS_SIGNED || class == MT_CLASS_UNSIGNED;
}

bool mt_dtype_is_half(mt_dtype dtype)
{
    return dtype == MT_F16 || dtype == MT_BF16;
}

bool mt_dtype_is_float8(mt_dtype dtype)
{
    return dtype >= MT_E4M3FN && dtype <= MT_E5M2FNUZ;
}

static bool is_whole(mt_dtype dtype)
{
    return mt_dtype_is_integer(dtype) || dtype == MT_BOOL;
}

double mt_dtype_exact_integers(mt_dtype dtype)
{
    const mt_dtype_info *row = mt_dtype_row(dtype);
    if (row->class != MT_CLASS_FLOAT)
        return row->max;
    double limit = (double)(UINT64_C(2) << row->mantissa_bits);
    return limit < row->max ? limit : (double)(uint64_t)row->max;
}

bool mt_dtype_holds_all(mt_dtype wide, mt_dtype narrow)
{
    const mt_dtype_info *outer = mt_dtype_row(wide), *inner = mt_dtype_row(narrow);
    if (wide == narrow)
        return wide != MT_UNKNOWN;
    if (wide == MT_C128 && narrow == MT_C64)
        return true;
    if (outer->max < inner->max || outer->lowest > inner->lowest)
        return false;
    if (is_whole(wide))
        return is_whole(narrow);
    if (outer->class != MT_CLASS_FLOAT)
        return false;
    if (is_whole(narrow))
        return inner->max <= mt_dtype_exact_integers(wide) && -inner->lowest <= mt_dtype_exact_integers(wide);
    return inner->class == MT_CLASS_FLOAT && outer->mantissa_bits >= inner->mantissa_bits &&
           outer->min_positive <= inner->min_positive && outer->has_inf >= inner->has_inf &&
           outer->has_nan >= inner->has_nan && outer->has_negative_zero >= inner->has_negative_zero;
}

bool mt_dtype_bytes(mt_dtype dtype, uint64_t count, uint64_t *bytes)
{
    uint64_t bits = mt_dtype_row(dtype)->bits, whole;
    return bits && !__builtin_mul_overflow(count / 8, bits, &whole) &&
           !__builtin_add_overflow(whole, (count % 8 * bits + 7) / 8, bytes);
}
