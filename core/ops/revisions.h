/* What a new version of an operator changed that its signature does not show: a default, an allowed rank, a
 * case that was undefined. */
#ifndef MT_OPS_REVISIONS_H
#define MT_OPS_REVISIONS_H

#include "core/graph/graph.h"

/* The newest opset of the default domain whose changes have been read and entered in revisions.c. */
enum { MT_REVISIONS_KNOWN = 29 };

/* The coefficients of HammingWindow before opset 29, which made them attributes with other defaults. */
#define MT_OLD_HAMMING_ALPHA (25.0F / 46)
#define MT_OLD_HAMMING_BETA (21.0F / 46)

/* Whether a node of the default domain computes the same at the earlier `opset`, once it is rid of the
 * attributes that are unknown there. No where that depends on what the file does not show. Whether that opset
 * takes its operands is the schema's to say. */
bool mt_node_means_same_at(const mt_graph *graph, const mt_node *node, int64_t opset);

#endif
