/* Inference: a type and a shape for every value, and a fault on each node whose operands do not fit. Unknown
 * is allowed, wrong never. It works on broken graphs, reads no weight but small integer ones, and cannot
 * fail. */
#ifndef MT_INFER_INFER_H
#define MT_INFER_INFER_H

#include "core/graph/edit.h"

/* Everything, for a model just read. Declarations fill in what cannot be inferred, and are never changed. */
void mt_infer_all(mt_edit *edit);

/* The same snapshot, with no declaration believed but those of the model's inputs. A runtime enforces no
 * other, so they go stale, as when a batch is made dynamic by hand. It costs the size of the graph, and lives
 * in `arena`. */
const mt_graph *mt_infer_from_inputs_alone(mt_arena *arena, const mt_graph *graph);

/* What the edit changed and what follows from that, at a cost that follows its size. Where an inferred type
 * changes, a declaration that no longer fits is rewritten, and an output with none gets one. The main graph's
 * outputs are a promise to callers: their element types follow only if `outputs_follow`, else it is a fault.
 */
void mt_infer_changes(mt_edit *edit, bool outputs_follow);

/* The values in a function have the type that all its calls agree on. This gives the types for one call:
 * visit(context, value, type) for each value of the callee. The types live in `arena`. */
void mt_infer_call(mt_arena *arena, const mt_graph *graph, const mt_node *call,
                   void (*visit)(void *context, const mt_value *value, const mt_type *type), void *context);

/* Shows each node of a function with the types of its inputs, once for every distinct call that reaches it at
 * any depth. `call` is the one in the main graph that leads there. The types live in `arena`. */
typedef void mt_call_observer(void *context, const mt_node *call, const mt_node *node,
                              const mt_type *const *inputs);
void mt_infer_every_call(mt_arena *arena, const mt_graph *graph, mt_call_observer *observe, void *context);

#endif
