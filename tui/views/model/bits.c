#include "tui/views/model/bits.h"

#include "core/numeric/convert.h"

#include <math.h>

static int power_of(const mt_dtype_info *type, double number)
{
    return ilogb(fmax(fabs(number), type->min_normal));
}

double mt_step_at(mt_dtype dtype, double number)
{
    const mt_dtype_info *type = mt_dtype_row(dtype);
    return ldexp(1, power_of(type, number) - type->mantissa_bits);
}

int mt_digits_of(mt_dtype dtype)
{
    return (int)ceil(1 + (mt_dtype_row(dtype)->mantissa_bits + 1) * log10(2));
}

/* Below a power of two the steps are half as long. */
static double next_up(mt_dtype dtype, double value)
{
    double most = mt_dtype_row(dtype)->max;
    if (value >= most || value < -most)
        return value < 0 ? -most : NAN;
    return value + mt_step_at(dtype, value < 0 ? nextafter(value, 0) : value);
}

static void spell(char *out, uint64_t bits, int count)
{
    for (int i = 0; i < count; i++)
        out[i] = bits >> (count - 1 - i) & 1 ? '1' : '0';
}

mt_number_bits mt_bits_of(mt_dtype dtype, double number)
{
    const mt_dtype_info *type = mt_dtype_row(dtype);
    mt_number_bits found = {.nearest = mt_round(dtype, number, MT_OVERFLOW), .below = NAN, .above = NAN};
    uint8_t packed[sizeof found.bits] = {0};
    mt_convert(MT_F64, &number, dtype, packed, 1, MT_OVERFLOW);
    mt_convert(MT_U64, packed, MT_U64, &found.bits, 1, MT_OVERFLOW);
    spell(found.sign, found.bits >> (type->bits - 1), 1);
    spell(found.exponent, found.bits >> type->mantissa_bits, type->exponent_bits);
    spell(found.mantissa, found.bits, type->mantissa_bits);
    if (isnan(number))
        return found;
    double middle = isfinite(found.nearest) ? found.nearest : copysign(INFINITY, number);
    found.above = next_up(dtype, middle);
    found.below = 0 - next_up(dtype, -middle);
    if (isfinite(middle)) {
        found.power = power_of(type, middle);
        found.significand = ldexp(fabs(middle), -found.power);
    }
    return found;
}
