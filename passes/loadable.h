/* The last stage of every pass: seeing that the back end will load what the pass made. */
#ifndef MT_PASSES_LOADABLE_H
#define MT_PASSES_LOADABLE_H

#include "passes/pass.h"

/* Adds a stage to `rw->graph`, the pass's result from `base`. It keeps the names that a subgraph's owner
 * relies on, works around the back end's quirks near what changed, and notes each kernel or opset that the
 * result newly lacks. A pass that changed no type, and made no new quirk, is left alone. Costs the size of
 * the change. */
void mt_keep_loadable(mt_rewrite *rw, const mt_graph *base);

#endif
