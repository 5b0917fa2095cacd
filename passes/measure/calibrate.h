#ifndef MT_MEASURE_CALIBRATE_H
#define MT_MEASURE_CALIBRATE_H

#include "passes/calibration.h"

/* The calibrator that runs the model in ONNX Runtime, as a measurement's reference is run. */
mt_calibrator mt_calibrate_by_running;

#endif
