/* The largest magnitude that a measured value really holds. An attention mask fills positions with -inf or
 * the like on purpose, and that would hide every other figure of its layer. */
#ifndef MT_VIEWS_MODEL_PEAKS_H
#define MT_VIEWS_MODEL_PEAKS_H

#include "passes/measure/measure.h"

/* NULL where there is no measurement or no value, or the value was not measured. */
const mt_measured *mt_measured_of(const mt_measurement *measurement, const mt_value *value);

typedef struct {
    double size; /* inf after an overflow; NaN if there is nothing to tell */
    bool masked; /* a mask's fill is left out of it, and with that all below zero */
} mt_peak;

mt_peak mt_peak_of(const mt_measurement *measurement, const mt_value *value);

/* The same size; but for a value that has gone wrong, the one that it should have had, if that is known. */
double mt_true_peak(const mt_measurement *measurement, const mt_value *value);

#endif
