/* Every conversion goes block by block through f32, f64 or a 64-bit integer. Where that middle step is not
 * exact it rounds to odd, which keeps enough for the last step to give the correctly rounded result. */
#include "core/numeric/convert.h"

#include "core/numeric/kernels.h"
#include "core/numeric/lanes.h"

#include <assert.h>
#include <float.h>
#include <math.h>

enum { E8M0_MAX = 0xfe, E8M0_NAN = 0xff };

/* ---- Packed codes of any width */

static inline uint64_t code_at(const uint8_t *bytes, size_t index, unsigned bits)
{
    if (bits >= 8)
        return mt_load(bytes, index, bits / 8);
    size_t byte = index * bits / 8, shift = index * bits % 8;
    uint64_t code = bytes[byte];
    if (shift + bits > 8)
        code |= (uint64_t)bytes[byte + 1] << 8;
    return (code >> shift) & ((1U << bits) - 1);
}

/* Codes must be put in order: the first one in a byte clears the rest of it. */
static inline void put_code(uint8_t *bytes, size_t index, unsigned bits, uint64_t code)
{
    if (bits >= 8) {
        mt_store(bytes, index, bits / 8, code);
        return;
    }
    size_t byte = index * bits / 8, shift = index * bits % 8;
    code = (code & ((1U << bits) - 1)) << shift;
    bytes[byte] = (uint8_t)(shift ? bytes[byte] | code : code);
    if (shift + bits > 8)
        bytes[byte + 1] = (uint8_t)(code >> 8);
}

/* ---- Floats of at most 32 bits, to and from f32 */

static float e8m0_value(uint8_t code)
{
    return code == E8M0_NAN ? NAN : ldexpf(1, code - MT_F32_BIAS);
}

/* Its significand is always 1, so there is no even neighbour: a tie goes up. */
static uint8_t e8m0_code(float value, mt_overflow overflow)
{
    if (isnan(value))
        return E8M0_NAN;
    if (value <= 0)
        return overflow == MT_SATURATE ? 0 : E8M0_NAN;
    if (value < 0x1.8p-127F)
        return 0;
    uint32_t code = (mt_float_bits(value) + (1U << (MT_F32_MANTISSA - 1))) >> MT_F32_MANTISSA;
    return code > E8M0_MAX && overflow == MT_SATURATE ? E8M0_MAX : (uint8_t)code;
}

static void widen_block(mt_dtype from, const uint8_t *in, uint8_t *floats, size_t count)
{
    unsigned bits = mt_dtype_row(from)->bits;
    if (from == MT_E8M0) {
        for (size_t i = 0; i < count; i++)
            put_code(floats, i, 32, mt_float_bits(e8m0_value(in[i])));
        return;
    }
    mt_float_layout format = mt_layout_of(from, MT_OVERFLOW);
    if (bits >= 8) {
        (bits == 16 ? mt_kernels()->decode16 : mt_kernels()->decode8)(&format, in, floats, count);
        return;
    }
    uint8_t codes[MT_BLOCK];
    for (size_t i = 0; i < count; i++)
        codes[i] = (uint8_t)code_at(in, i, bits);
    mt_kernels()->decode8(&format, codes, floats, count);
}

static double saturate(double value, double max, mt_overflow overflow)
{
    return overflow == MT_SATURATE && fabs(value) > max ? copysign(max, value) : value;
}

static void narrow_block(const uint8_t *floats, mt_dtype to, uint8_t *out, size_t count, mt_overflow overflow)
{
    unsigned bits = mt_dtype_row(to)->bits;
    if (to == MT_F32) {
        for (size_t i = 0; i < count; i++)
            put_code(out, i, 32, mt_float_bits((float)saturate(mt_float_at(floats, i), FLT_MAX, overflow)));
        return;
    }
    if (to == MT_E8M0) {
        for (size_t i = 0; i < count; i++)
            out[i] = e8m0_code(mt_float_at(floats, i), overflow);
        return;
    }
    mt_float_layout format = mt_layout_of(to, overflow);
    if (bits >= 8) {
        (bits == 16 ? mt_kernels()->encode16 : mt_kernels()->encode8)(&format, floats, out, count);
        return;
    }
    uint8_t codes[MT_BLOCK];
    mt_kernels()->encode8(&format, floats, codes, count);
    for (size_t i = 0; i < count; i++)
        put_code(out, i, bits, codes[i]);
}

static void convert_floats(mt_dtype from, const uint8_t *in, mt_dtype to, uint8_t *out, size_t count,
                           mt_overflow overflow)
{
    uint8_t floats[MT_BLOCK * sizeof(float)];
    if (from == MT_F32) {
        narrow_block(in, to, out, count, overflow);
    } else if (to == MT_F32 && overflow == MT_OVERFLOW) {
        widen_block(from, in, out, count);
    } else {
        widen_block(from, in, floats, count);
        narrow_block(floats, to, out, count, overflow);
    }
}

/* ---- Integers and bool */

typedef struct {
    bool negative;
    uint64_t magnitude;
} whole;

static inline whole whole_at(const mt_dtype_info *row, const uint8_t *in, size_t index)
{
    uint64_t code = code_at(in, index, row->bits), sign = UINT64_C(1) << (row->bits - 1);
    if (row->class == MT_CLASS_SIGNED && (code & sign))
        return (whole){true, (sign << 1) - code};
    return (whole){false, row->class == MT_CLASS_BOOL ? code != 0 : code};
}

static inline uint64_t whole_code(const mt_dtype_info *row, whole number)
{
    if (row->class == MT_CLASS_BOOL)
        return number.magnitude != 0;
    uint64_t most = UINT64_MAX >> (64 - row->bits);
    if (row->class == MT_CLASS_SIGNED)
        most = most / 2 + number.negative;
    else if (number.negative)
        most = 0;
    uint64_t magnitude = number.magnitude < most ? number.magnitude : most;
    return number.negative ? 0 - magnitude : magnitude;
}

static whole truncated(double value)
{
    double magnitude = isnan(value) ? 0 : fabs(value);
    return (whole){value < 0, magnitude >= 0x1p64 ? UINT64_MAX : (uint64_t)magnitude};
}

static double whole_value(whole number, bool to_odd)
{
    /* Above 2^53, the eleven low bits shrink to one that says whether any was set. */
    const uint64_t low = 0x7ff;
    uint64_t magnitude = number.magnitude;
    if (to_odd && magnitude >> DBL_MANT_DIG && (magnitude & low))
        magnitude = (magnitude & ~low) | (low + 1);
    return number.negative ? -(double)magnitude : (double)magnitude;
}

/* ---- Everything else, through f64 */

static float float_rounded_to_odd(double value)
{
    float nearest = (float)value;
    if (nearest == value || isnan(value))
        return nearest;
    uint32_t toward_zero = mt_float_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return mt_bits_float(toward_zero | 1);
}

static void read_doubles(mt_dtype from, const uint8_t *in, double *values, size_t count, bool to_odd)
{
    uint8_t floats[MT_BLOCK * sizeof(float)];
    if (from == MT_F64) {
        memcpy(values, in, count * sizeof *values);
    } else if (mt_dtype_is_float(from)) {
        if (from != MT_F32)
            widen_block(from, in, floats, count);
        mt_lanes_widen(from == MT_F32 ? in : floats, values, count);
    } else {
        const mt_dtype_info *row = mt_dtype_row(from);
        for (size_t i = 0; i < count; i++)
            values[i] = whole_value(whole_at(row, in, i), to_odd);
    }
}

static void write_doubles(const double *values, mt_dtype to, uint8_t *out, size_t count, mt_overflow overflow)
{
    const mt_dtype_info *row = mt_dtype_row(to);
    if (to == MT_F64) {
        for (size_t i = 0; i < count; i++) {
            double value = saturate(values[i], DBL_MAX, overflow);
            memcpy(out + i * sizeof value, &value, sizeof value);
        }
    } else if (to == MT_F32) {
        for (size_t i = 0; i < count; i++)
            put_code(out, i, 32, mt_float_bits((float)saturate(values[i], FLT_MAX, overflow)));
    } else if (row->class == MT_CLASS_FLOAT) {
        uint8_t floats[MT_BLOCK * sizeof(float)];
        for (size_t i = 0; i < count; i++)
            put_code(floats, i, 32, mt_float_bits(float_rounded_to_odd(values[i])));
        narrow_block(floats, to, out, count, overflow);
    } else {
        for (size_t i = 0; i < count; i++)
            put_code(out, i, row->bits,
                     to == MT_BOOL ? values[i] != 0 : whole_code(row, truncated(values[i])));
    }
}

static void convert_block(mt_dtype from, const uint8_t *in, mt_dtype to, uint8_t *out, size_t count,
                          mt_overflow overflow)
{
    const mt_dtype_info *source = mt_dtype_row(from), *target = mt_dtype_row(to);
    bool from_float = source->class == MT_CLASS_FLOAT, to_float = target->class == MT_CLASS_FLOAT;
    if (from_float && to_float && from != MT_F64 && to != MT_F64) {
        convert_floats(from, in, to, out, count, overflow);
    } else if (from == MT_F32 && to == MT_F64 && overflow == MT_OVERFLOW) {
        mt_lanes_widen(in, out, count);
    } else if (!from_float && !to_float) {
        for (size_t i = 0; i < count; i++)
            put_code(out, i, target->bits, whole_code(target, whole_at(source, in, i)));
    } else {
        double values[MT_BLOCK];
        read_doubles(from, in, values, count, to != MT_F64);
        write_doubles(values, to, out, count, overflow);
    }
}

static bool is_real(mt_dtype dtype)
{
    return mt_dtype_is_float(dtype) || mt_dtype_is_integer(dtype) || dtype == MT_BOOL;
}

void mt_convert(mt_dtype from, const void *in, mt_dtype to, void *out, size_t count, mt_overflow overflow)
{
    assert(is_real(from) && is_real(to));
    size_t from_bits = mt_dtype_row(from)->bits, to_bits = mt_dtype_row(to)->bits;
    if (count && from == to && from_bits >= 8 && (overflow == MT_OVERFLOW || !mt_dtype_row(to)->has_inf)) {
        memcpy(out, in, count * (from_bits / 8));
        return;
    }
    for (size_t done = 0; done < count; done += MT_BLOCK)
        convert_block(from, (const uint8_t *)in + done / 8 * from_bits, to,
                      (uint8_t *)out + done / 8 * to_bits, mt_block_length(count, done), overflow);
}

double mt_round(mt_dtype dtype, double value, mt_overflow overflow)
{
    assert(is_real(dtype));
    uint8_t code[sizeof value];
    write_doubles(&value, dtype, code, 1, overflow);
    read_doubles(dtype, code, &value, 1, false);
    return value;
}

void mt_round_floats(mt_dtype dtype, const float *in, float *out, size_t count, mt_overflow overflow)
{
    assert(mt_dtype_is_float(dtype));
    if (dtype == MT_F64 || (dtype == MT_F32 && overflow == MT_OVERFLOW)) {
        if (count && in != out)
            memcpy(out, in, count * sizeof *out);
        return;
    }
    uint8_t codes[MT_BLOCK * sizeof(float)];
    for (size_t done = 0; done < count; done += MT_BLOCK) {
        size_t length = mt_block_length(count, done);
        narrow_block((const uint8_t *)(in + done), dtype, codes, length, overflow);
        mt_convert(dtype, codes, MT_F32, out + done, length, MT_OVERFLOW);
    }
}

/* ---- The edges of a range */

bool mt_overflows(mt_dtype dtype, double value)
{
    const mt_dtype_info *row = mt_dtype_row(dtype);
    assert(row->class == MT_CLASS_FLOAT);
    if (!(fabs(value) > row->max) || isinf(value))
        return false;
    /* Counted in the spacing of the largest values, rounding to the format is rounding to a whole number. */
    int spacing = ilogb(row->max) - row->mantissa_bits;
    return nearbyint(ldexp(fabs(value), -spacing)) > ldexp(row->max, -spacing);
}

bool mt_underflows(mt_dtype dtype, double value)
{
    assert(mt_dtype_is_float(dtype));
    return dtype != MT_E8M0 && value != 0 && fabs(value) * 2 <= mt_dtype_row(dtype)->min_positive;
}

int mt_fitting_log2_scale(mt_dtype dtype, double peak)
{
    if (!isfinite(peak) || peak <= 0)
        return 0;
    int scale = ilogb(mt_dtype_row(dtype)->max) - ilogb(peak);
    return scale - mt_overflows(dtype, ldexp(peak, scale));
}
