/* A reference that ran elsewhere: outputs and inner values that PyTorch or a device saved, by name. */
#ifndef MT_MEASURE_SAVED_H
#define MT_MEASURE_SAVED_H

#include "passes/measure/reference.h"

/* Fills the reference's trace from the file or folder in its options, as if its model had given those
 * numbers. Its samples go with the feeds in order. */
mt_status mt_saved_replay(mt_arena *arena, mt_reference *baseline, mt_error *err);

#endif
