/* Saying what a file is, once it has turned out not to be an ONNX model. */
#ifndef MT_ONNX_IDENTIFY_H
#define MT_ONNX_IDENTIFY_H

#include "core/base/arena.h"

/* "is a ...; do this", or NULL if the bytes look like nothing that we know. */
const char *mt_identify_bytes(const uint8_t *bytes, size_t size);

/* The same from a path, for external data, whose bytes say nothing. */
const char *mt_identify_name(const char *path);

bool mt_is_lfs_pointer(const uint8_t *bytes, size_t size);

/* "is a folder; ...", with the models in it. */
const char *mt_identify_folder(mt_arena *arena, const char *path);

#endif
