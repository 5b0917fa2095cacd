/* What the driver of the rules offers to the verifier of passes, besides rule.h. */
#ifndef MT_PASSES_CHECK_H
#define MT_PASSES_CHECK_H

#include "passes/rule.h"
#include "passes/touched.h"

/* The errors that the quick rules whose usual severity is MT_ERROR find in a part of the graph, as visited.
 */
mt_finding_list mt_errors_in(mt_arena *arena, const mt_graph *graph, const mt_touched *part);

/* Beyond so many nodes, what takes a pass over all of them is not done again for each edit. */
enum { MT_MOST_NODES_REREAD = 16384 };

#endif
