/* The steps that most passes take, built on edit.h. */
#ifndef MT_GRAPH_BUILD_H
#define MT_GRAPH_BUILD_H

#include "core/graph/edit.h"

/* Adds a default-domain node with one new output, named after `hint`, and returns that output. */
mt_value_id mt_build_op(mt_edit *edit, mt_place place, const char *op, mt_ids inputs, mt_attrs attrs,
                        const char *hint);

/* `value` cast to `dtype`, as a new value named after it. */
mt_value_id mt_build_cast(mt_edit *edit, mt_place place, mt_value_id value, mt_dtype dtype);

/* A Cast of `from` that makes the undefined value `to`. */
mt_node_id mt_build_cast_into(mt_edit *edit, mt_place place, mt_value_id from, mt_value_id to,
                              mt_dtype dtype);

/* A weight that can be read from `place` on. It is an initializer, unless that is not allowed (in a function,
 * or up to IR 3): then it is a Constant node, with a Cast where the opset's Constant takes only floats. */
mt_value_id mt_build_constant(mt_edit *edit, mt_place place, const char *hint, const mt_tensor *tensor);

/* Gives the node a new output of type `dtype` in place of the one in `slot`, and returns it. The old value
 * keeps its name, its readers and its place among the outputs, and waits for a node to make it. */
mt_value_id mt_build_detach_output(mt_edit *edit, mt_node_id node, size_t slot, mt_dtype dtype);

/* Turns the node into a default-domain `op` of these inputs, without attributes. Its outputs stay. */
void mt_build_become(mt_edit *edit, const mt_node *node, const char *op, mt_ids inputs);

/* Removes a weight, with its Constant node, if nothing uses it and no caller can feed it. Any other value,
 * and one that is gone already, is left alone. */
void mt_build_drop_unused_weight(mt_edit *edit, mt_value_id value);

/* Whether `made` (or MT_NONE), which was added before an earlier node in file order, can be read by `node`.
 */
bool mt_can_reuse(const mt_edit *edit, mt_value_id made, const mt_node *node);

#endif
