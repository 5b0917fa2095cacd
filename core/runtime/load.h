/* Does ONNX Runtime load this model, as a user would ask it to: from a file, in its own types, on the CPU and
 * with default options? Measuring cannot tell, since it runs a shadow with the optimiser off. */
#ifndef MT_RUNTIME_LOAD_H
#define MT_RUNTIME_LOAD_H

#include "core/onnx/onnx.h"

typedef struct {
    bool loads;
    char version[32]; /* of ONNX Runtime */
    mt_error refusal; /* its words, or how it died */
} mt_load_outcome;

/* Exports the snapshot to a folder of its own under TMPDIR, which is gone afterwards, and loads that in the
 * child process. A refusal is an outcome. It fails if the question could not be put: there is no runtime, no
 * room for the file, or too little memory. */
mt_status mt_runtime_try_load(const mt_graph *graph, mt_export_options options, mt_load_outcome *out,
                              mt_error *err);

/* The export alone. The folder goes with `arena`, and so does any other file that is put there. */
mt_status mt_export_for_runtime(mt_arena *arena, const mt_graph *graph, mt_export_options options,
                                const char **path, mt_error *err);

/* Takes that path out of the runtime's message, where the name of a file that is gone would only mislead. */
void mt_drop_file_name(mt_arena *arena, char *message, const char *path);

#endif
