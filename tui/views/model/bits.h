/* One number in one floating format: its bits, and the format's values around it. */
#ifndef MT_VIEWS_MODEL_BITS_H
#define MT_VIEWS_MODEL_BITS_H

#include "core/numeric/dtype.h"

typedef struct {
    double nearest; /* what it converts to: on overflow inf, NaN or the largest, as the format has them */
    double below, above; /* the finite values on either side of `nearest`; NaN where there is none */
    uint64_t bits;
    char sign[2], exponent[12], mantissa[53]; /* the fields of those, in binary */
    int power;                                /* a finite `nearest` has the magnitude significand * 2^power */
    double significand;                       /* under 1 for a subnormal */
} mt_number_bits;

/* `dtype` is a float type with a sign. */
mt_number_bits mt_bits_of(mt_dtype dtype, double number);

/* The distance from a finite number to the type's next value away from zero. */
double mt_step_at(mt_dtype dtype, double number);

/* How many significant decimal digits tell all of the type's values apart. */
int mt_digits_of(mt_dtype dtype);

#endif
