/* Arrays saved for numpy. A type that numpy lacks is widened without loss: floats to f32, integers to 8 bits.
 * A file takes its name only when it is whole. The tensors are readable. */
#ifndef MT_RUNTIME_SAVE_H
#define MT_RUNTIME_SAVE_H

#include "core/runtime/arrays.h"

/* A block at a time, with progress. */
mt_status mt_npy_save(const char *path, const mt_tensor *tensor, mt_error *err);

/* Of arrays with one name, the last counts. */
mt_status mt_npz_save(const char *path, mt_arrays arrays, mt_error *err);

#endif
