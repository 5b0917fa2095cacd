/* A run's inputs and results, as people save them: numpy's .npy and .npz, ONNX's test_data_set folders, and
 * Polygraphy's JSON. */
#ifndef MT_RUNTIME_ARRAYS_H
#define MT_RUNTIME_ARRAYS_H

#include "core/graph/graph.h"

typedef enum {
    MT_ARRAY_GIVEN,
    MT_ARRAY_DERIVED, /* from the sample's other arrays */
    MT_ARRAY_DEFAULT, /* the model's own, for an input that only other samples replace */
} mt_array_origin;

typedef struct {
    const char *name;        /* "" where the file gives none */
    const mt_tensor *tensor; /* NULL for one in a file that the model has no use for: it is not unpacked */
    mt_array_origin origin;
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

/* The array of that name, or NULL. */
const mt_array *mt_sample_array(const mt_sample *sample, const char *name);

/* numpy has no bf16 or float8, so they are saved as integers of the same width. If `array` holds such bits of
 * `dtype`, it becomes of that type. Returns whether it did. */
bool mt_array_relabel(mt_arena *arena, mt_array *array, mt_dtype dtype);

/* The main graph's inputs that have no default. */
mt_id_list mt_required_inputs(mt_arena *arena, const mt_graph *graph);

/* `path` is a .npy, .npz, .pb or Polygraphy's .json file, a test_data_set folder, a folder with a .npy named
 * after each of `graph`'s inputs, or a folder of any of those. There is at least one sample. Arrays that go
 * by position get the names of their inputs. *note is what the report should say of files that were passed
 * over or chosen among, or NULL. */
mt_status mt_samples_read(mt_arena *arena, const char *path, const mt_graph *graph, mt_samples *out,
                          const char **note, mt_error *err);

/* The same for what a run gave: arrays named after any of `graph`'s values, or going by the position of its
 * outputs. Each sample has at least one with a tensor. Types and shapes are not checked. */
mt_status mt_results_read(mt_arena *arena, const char *path, const mt_graph *graph, mt_samples *out,
                          const char **note, mt_error *err);

/* Whether a file is, by its name, one of arrays and not a model. A folder is too. */
bool mt_path_holds_arrays(const char *path);

#endif
