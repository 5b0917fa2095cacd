/* Finding a tensor's external data. It must lie in the model's folder, or in the folder of the file that the
 * model links to, so that opening a stranger's model cannot copy private files into an export. */
#ifndef MT_ONNX_EXTERNAL_H
#define MT_ONNX_EXTERNAL_H

#include "core/graph/tensor.h"
#include "core/graph/trie.h"

#include <onnx.pb-c.h>

enum { MT_LOCATION_EXTERNAL = 1 }; /* a tensor's data_location */

typedef struct {
    mt_arena *arena;
    mt_file *model;                /* NULL for one read from memory. Files are added to its list */
    MT_LIST(const char *) folders; /* those allowed, with links resolved; found on first use */
    mt_trie locations;
} mt_external_files;

/* Points the tensor at its `needed` bytes, or sets its problem. */
void mt_external_attach(mt_external_files *files, const Onnx__Tensor *message, uint64_t needed,
                        mt_tensor *tensor);

bool mt_entry_has_key(const Onnx__StringStringEntry *entry, const char *key);

#endif
