/* Reading one file of arrays, for samples.c. */
#ifndef MT_RUNTIME_ARRAY_FILES_H
#define MT_RUNTIME_ARRAY_FILES_H

#include "core/base/text.h"
#include "core/runtime/arrays.h"

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    bool of_results;   /* not inputs */
    mt_id_list places; /* the values that arrays without names go to, in order */
    mt_text note;
} mt_array_reader;

/* In any letter case. */
bool mt_has_extension(const char *name, const char *extension);

/* The position that numpy's name arr_N stands for; SIZE_MAX for any other name. */
size_t mt_array_position(const char *name);

/* Whether the model has an input of that name or, among results, any value. */
bool mt_reader_knows(const mt_array_reader *reader, const char *name);

/* Whether an array of that name is to be unpacked. */
bool mt_reader_wants(const mt_array_reader *reader, const char *name);

/* Adds the arrays of a .npy, .npz or .pb file: at least one. */
mt_status mt_array_file_read(mt_array_reader *reader, const mt_file *file, mt_arrays *out, mt_error *err);

/* Whether Polygraphy wrote the file, and it holds what the reader is after. */
bool mt_polygraphy_wrote(const mt_array_reader *reader, const mt_file *file);

/* Adds a sample for each iteration. */
mt_status mt_polygraphy_read(mt_array_reader *reader, const mt_file *file, mt_samples *out, mt_error *err);

#endif
