/* The edits by hand, and what they share. Apart from `extract`, `set-shape` and `narrow-integers`, each costs
 * the size of its edit. */
#ifndef MT_REWRITES_MANUAL_H
#define MT_REWRITES_MANUAL_H

#include "core/ops/schema.h"
#include "passes/pass.h"

extern const mt_pass mt_pass_rename, mt_pass_set_attr, mt_pass_set_value, mt_pass_set_io_type,
    mt_pass_insert_cast, mt_pass_bypass, mt_pass_add_output, mt_pass_extract, mt_pass_set_shape,
    mt_pass_rewire, mt_pass_insert_node, mt_pass_remove_output, mt_pass_narrow_integers;

/* ---- Operands */

/* The items of a repeated argument, written "1 2 3", "1,2,3" or "[1, 2, 3]". */
mt_words mt_operand_items(const mt_rewrite *rw, const char *name);
mt_words mt_items_of(mt_arena *arena, const char *word);

/* False unless all of `text` is one number that the result can hold. */
bool mt_parse_int(const char *text, int64_t *out);
bool mt_parse_real(const char *text, double *out);

/* The values that an argument lists with commas, each once, in the order given. They must be in the main
 * graph.
 */
mt_status mt_operand_main_values(const mt_rewrite *rw, const char *name, mt_id_list *out, mt_error *err);

typedef enum { MT_INPUTS = 1, MT_OUTPUTS = 2 } mt_port_sides;

typedef struct {
    mt_value_id value;
    bool by_glob;
} mt_named_port;
typedef MT_LIST(mt_named_port) mt_port_list;

/* The same for the model's inputs or outputs, where a term that is no value's name may be a glob. */
mt_status mt_operand_ports(const mt_rewrite *rw, const char *name, mt_port_sides sides, mt_port_list *out,
                           mt_error *err);

/* The value that a word names, which a node in `scope` must be able to read. */
mt_status mt_operand_visible(const mt_rewrite *rw, const char *word, mt_scope_id scope, const mt_value **out,
                             mt_error *err);

/* What was typed, in the edit's arena: a tensor of the type and dimensions of `shape`, with a number for each
 * element or one for all; and an attribute of the operator. */
mt_status mt_parse_tensor(const mt_rewrite *rw, const mt_tensor *shape, mt_words items, const mt_tensor **out,
                          mt_error *err);
mt_status mt_parse_attr(const mt_rewrite *rw, const mt_op *op, const char *name, const char *text,
                        mt_attr *out, mt_error *err);

/* Such a tensor for `value`, from an .npy file or from its namesake in another model. */
mt_status mt_weight_from_file(mt_rewrite *rw, const char *path, const mt_value *value, const mt_tensor *shape,
                              const mt_tensor **out, mt_error *err);

/* The nodes of the operand NODES: at least one. */
mt_status mt_operand_nodes(const mt_rewrite *rw, mt_id_list *out, mt_error *err);

/* ---- Shapes */

/* Ends an edit that may change shapes: stages it, and fails if it gives a node operands or attributes that no
 * longer fit together. A pass that calls this takes MT_ALLOW_MISFIT, which makes that a note. */
mt_status mt_check_shapes_fit(mt_rewrite *rw, mt_error *err);

/* That failure, or that note. */
mt_status mt_report_misfit(mt_rewrite *rw, const char *misfit, mt_error *err);

/* The same end for an edit that gives nodes other operands: the outputs' types follow, and nodes that now
 * stand before what they read move down. */
mt_status mt_finish_wiring(mt_rewrite *rw, mt_error *err);

#define MT_ALLOW_MISFIT                                                                               \
    {                                                                                                 \
        "--allow-misfit", MT_ARG_FLAG, NULL, "go ahead though shapes clash, for a later edit to mend" \
    }

/* ---- Rewiring */

/* The type to declare for a value that becomes an input or an output of the model. ONNX wants an element type
 * and a rank there, so where they are unknown it asks for the arguments --type and --rank. */
mt_status mt_port_type(const mt_rewrite *rw, const mt_value *value, const mt_type **out, mt_error *err);

/* Raises the opset and the IR version as far as a Cast to and from `dtype` needs, with a note. This may stage
 * the rewrite; ids stay the same. */
mt_status mt_prepare_cast(mt_rewrite *rw, mt_dtype dtype, mt_error *err);

/* Fails unless the value is a tensor that a Cast takes. */
mt_status mt_check_castable(const mt_rewrite *rw, const mt_value *value, mt_error *err);

/* Whether it is a well-formed Cast to `dtype`. `node` may be NULL. */
bool mt_casts_to(const mt_node *node, mt_dtype dtype);

/* The nodes that read a value, each once, in file order. */
mt_id_list mt_readers_of(mt_arena *arena, const mt_graph *graph, const mt_value *value);

/* Whether the node that makes `source` could make `output` in its place. */
bool mt_can_take_over(const mt_value *source, const mt_value *output);

/* As mt_build_drop_unused_weight, with the copies through which the weight became this value. */
void mt_drop_unused_copies(mt_edit *edit, mt_value_id id);

/* Removes a node, so that whatever used its first output gets `source` in its place. Its other outputs must
 * be unused. An output of a scope keeps its name, through an Identity if need be. */
void mt_short_circuit(mt_rewrite *rw, mt_node_id node, mt_value_id source);

#endif
