#ifndef MT_MEASURE_CALIBRATE_H
#define MT_MEASURE_CALIBRATE_H

#include "passes/calibration.h"
#include "passes/measure/reference.h"

/* The calibrator that runs the model in ONNX Runtime, as a measurement's reference is run. */
mt_calibrator mt_calibrate_by_running;

/* Its part for a calibration with `watches`, whose memory does not grow with the samples. */
mt_calibrator mt_calibrate_watches;

/* What a reference saw, by value of the snapshot that it ran. */
const mt_observed *mt_observed_by(mt_arena *arena, const mt_reference *run);

#endif
