/* Operator knowledge is data: which types each operator takes at each opset. */
#ifndef MT_OPS_SCHEMA_H
#define MT_OPS_SCHEMA_H

#include "core/graph/graph.h"

/* Operands with the same variable must have the same type. A fixed type is a variable of its own. */
typedef struct {
    const char *name;
    mt_dtype_set tensor, sequence, optional, optional_sequence; /* the element types allowed in each form */
    bool other;                                                 /* maps, or sequences of maps, too */
} mt_type_var;

typedef enum {
    MT_REQUIRED,
    MT_OMITTABLE,
    MT_VARIADIC,
    MT_VARIADIC_MIXED, /* each operand may have another type */
} mt_arity;

typedef struct {
    const char *name;
    uint8_t var; /* index into the operator's `vars` */
    mt_arity arity;
} mt_formal;

typedef struct {
    const char *name;
    mt_attr_kind kind;
    bool required;
} mt_op_attr;

/* One version of an operator. */
typedef struct {
    const char *domain, *name;
    int since;
    bool removed; /* from this version on it must not be used */
    uint8_t input_count, output_count, var_count, attr_count;
    const mt_formal *inputs, *outputs;
    const mt_type_var *vars;
    const mt_op_attr *attrs;
} mt_op;

/* The version in force at `opset`, or NULL. */
const mt_op *mt_op_find(const char *domain, const char *name, int64_t opset);
const mt_op *mt_op_of(const mt_graph *graph, const mt_node *node);

/* Whether the node's operator is the same one under both imports. An unknown one is taken to be. */
bool mt_op_is_same(const mt_node *node, int64_t opset, int64_t other);

/* The same operator's next version, or NULL. */
const mt_op *mt_op_next_version(const mt_op *op);

/* Its place in the table, below MT_OP_LIMIT: an array of that size is a map from operators. */
enum { MT_OP_LIMIT = 2048 };
size_t mt_op_index(const mt_op *op);
const mt_op *mt_op_at(size_t index); /* NULL past the last */

/* What a node keeps of its operator, so that it is looked up by name only once. 0 for an unknown one. */
uint32_t mt_op_number(const char *domain, const char *name);

/* The operator's first version, or NULL. A call of a function has none, and `node` may be NULL. */
const mt_op *mt_op_first_version(const char *domain, const char *name);
const mt_op *mt_op_first_version_of(const mt_node *node);

/* What mt_op_of would give if the node's domain were imported at `opset`. */
const mt_op *mt_op_version_of(const mt_node *node, int64_t opset);

/* The same for the first name in a list like "Add Sub Mul", which must be known. Moves *names on to the next.
 */
const mt_op *mt_op_take_name(const char *domain, const char **names);

/* NULL if this version has no attribute of that name. */
const mt_op_attr *mt_op_attribute(const mt_op *op, const char *name);

/* The newest opset of the domain that the table knows, or 0. */
int64_t mt_op_newest_opset(const char *domain);

/* The formal of an actual slot (the last one, where that is variadic), or NULL. */
const mt_formal *mt_op_input(const mt_op *op, size_t slot);
const mt_formal *mt_op_output(const mt_op *op, size_t slot);

/* Whether the formal takes `type` with its element type changed to `leaf`. A NULL type is a tensor. */
bool mt_op_accepts(const mt_op *op, const mt_formal *formal, const mt_type *type, mt_dtype leaf);

/* The one element type that the formal takes as a tensor, or MT_UNKNOWN if it takes several. */
mt_dtype mt_op_sole_type(const mt_op *op, const mt_formal *formal);

/* What an integer attribute of this name says, in any operator that has it. */
typedef enum {
    MT_NAMES_NO_TYPE,
    MT_NAMES_OPERAND_TYPE, /* of an input or an output */
    MT_NAMES_INNER_TYPE,   /* in which the operator works inside */
} mt_type_naming;

mt_type_naming mt_attr_type_naming(const char *name);

/* The name of the attribute that chooses the element type of this output ("to", "dtype", "output_dtype", or
 * "value" and "type" for those that hold a tensor and a whole type), or NULL where inputs or the schema
 * settle it. */
const char *mt_op_type_attr(const mt_op *op, size_t output_slot);

#endif
