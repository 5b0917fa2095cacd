/* What exporters say of a node in its metadata_props. */
#ifndef MT_ONNX_METADATA_H
#define MT_ONNX_METADATA_H

#include "core/graph/graph.h"

enum { MT_MODULE_PATH_SIZE = 512 };

/* Writes the path of the PyTorch module that made the node, as the older exporter would have put it in the
 * node's name: "/encoder/block.3/attention/". It is empty for the outermost module, and lacks the inner ones
 * that do not fit. False, with an empty path, if the node does not say. */
bool mt_node_module(const mt_node *node, char path[MT_MODULE_PATH_SIZE]);

#endif
