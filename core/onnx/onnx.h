/* Reading and writing ONNX files. */
#ifndef MT_ONNX_ONNX_H
#define MT_ONNX_ONNX_H

#include "core/graph/graph.h"

/* Maps the file and its external data, builds the first snapshot and infers its types. Reads no weight. A
 * broken graph, or missing data, still opens. The caller releases *out. */
mt_status mt_onnx_open(const char *path, const mt_graph **out, mt_error *err);

/* The same from memory, which is copied. External data is then missing. */
mt_status mt_onnx_parse(const void *bytes, size_t size, const mt_graph **out, mt_error *err);

typedef struct {
    bool external_data; /* put the weights in a file beside the model, whatever their size */
    bool force;         /* allow replacing a file that the snapshot reads */
} mt_export_options;

typedef struct {
    uint64_t model_bytes, data_bytes;
    char data_name[256]; /* of the weights file beside the model, or "" */
    bool too_large;      /* the weights went there because one file would reach 2 GiB */
} mt_export_result;

/* Writes aside and renames, so a failure leaves the folder as it was. The bytes depend on the snapshot (and
 * the name of the weights file) alone. */
mt_status mt_onnx_export(const mt_graph *graph, const char *path, mt_export_options options,
                         mt_export_result *result, mt_error *err);

/* Fails as an export would that cannot even begin `path`. It leaves nothing behind. */
mt_status mt_onnx_check_path(const mt_graph *graph, const char *path, mt_export_options options,
                             mt_error *err);

/* Encodes the snapshot, with all its weights, into `arena`. */
mt_status mt_onnx_encode(mt_arena *arena, const mt_graph *graph, mt_string *out, mt_error *err);

#endif
