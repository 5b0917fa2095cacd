/* Inputs for a run, as people save them: numpy's .npy and .npz, and ONNX's test_data_set folders. */
#ifndef MT_RUNTIME_ARRAYS_H
#define MT_RUNTIME_ARRAYS_H

#include "core/graph/graph.h"

typedef struct {
    const char *name; /* "" where the file gives none */
    const mt_tensor *tensor;
    bool untyped; /* numpy saved bytes without saying what they are, as it does for float8; they read as u8 */
} mt_array;

typedef MT_LIST(mt_array) mt_arrays;

/* One .npy file, in any byte order and layout. The tensor may point into `bytes`. */
mt_status mt_npy_parse(mt_arena *arena, const void *bytes, size_t size, mt_array *out, mt_error *err);

/* The arrays for one run of a model. */
typedef struct {
    const char *source; /* its file or folder, for messages */
    mt_arrays arrays;
} mt_sample;

typedef MT_LIST(mt_sample) mt_samples;

/* `path` is a .npy, .npz or .pb file, a test_data_set folder, a folder with a .npy named after each of
 * `graph`'s inputs, or a folder of any of those, which gives a sample each. */
mt_status mt_samples_read(mt_arena *arena, const char *path, const mt_graph *graph, mt_samples *out,
                          mt_error *err);

#endif
