/* What operators' rules are written with. Shapes and lists are small and passed by value. Every function
 * takes unknown ones, and an axis out of range or an overflow gives an unknown result: a rule need not check.
 */
#ifndef MT_SHAPES_SHAPE_H
#define MT_SHAPES_SHAPE_H

#include "core/infer/inference.h"

/* A larger rank counts as unknown. */
enum { MT_RANK_MAX = 16 };

typedef struct {
    int32_t rank; /* or MT_RANK_UNKNOWN */
    mt_dim dims[MT_RANK_MAX];
} mt_shape;

#define MT_NO_SHAPE ((mt_shape){.rank = MT_RANK_UNKNOWN})
#define MT_SCALAR ((mt_shape){.rank = 0})
#define MT_SHAPE(...) ((mt_shape){(int32_t)MT_COUNT(((mt_dim[]){__VA_ARGS__})), {__VA_ARGS__}})

/* The elements of a small integer tensor in row-major order, or an attribute's. Any of them may be unknown.
 */
enum { MT_LIST_UNKNOWN = -1, MT_LIST_ABSENT = -2 };
typedef struct {
    int32_t count; /* or one of the two above */
    mt_dim items[MT_ELEMENTS_MAX];
} mt_dim_list;

/* ---- Dimensions */

mt_dim mt_dim_add(mt_dim a, mt_dim b);
mt_dim mt_dim_subtract(mt_dim a, mt_dim b);
mt_dim mt_dim_multiply(mt_dim a, mt_dim b);
mt_dim mt_dim_divide(mt_dim a, mt_dim b);    /* toward zero */
mt_dim mt_dim_divide_up(mt_dim a, mt_dim b); /* of sizes */

/* The smaller of a number and a symbol, as a symbol of its own: "min(512,N)". Broadcast against N it gives N,
 * which is how a transformer's length survives its position embeddings. */
mt_dim mt_dim_capped(mt_inference *it, int64_t limit, mt_dim symbol);

/* ---- Shapes. An axis may count from the end. */

mt_shape mt_shape_of(const mt_type *type);
mt_shape mt_shape_of_rank(int64_t rank);
mt_shape mt_shape_from_list(const mt_dim_list *list);

/* The axis counted from the start, or -1. */
int32_t mt_axis(int64_t axis, int32_t rank);

mt_dim mt_shape_dim(const mt_shape *shape, int64_t axis);
void mt_shape_set(mt_shape *shape, int64_t axis, mt_dim dim);
void mt_shape_push(mt_shape *shape, mt_dim dim);
void mt_shape_insert(mt_shape *shape, int64_t axis, mt_dim dim); /* `axis` is the result's */
void mt_shape_remove(mt_shape *shape, int64_t axis);

/* Adds the axes of `from` from `first` up to, but without, `end`. */
void mt_shape_append(mt_shape *shape, const mt_shape *from, int32_t first, int32_t end);
mt_dim mt_shape_product(const mt_shape *shape, int32_t first, int32_t end);
mt_shape mt_shape_broadcast(const mt_shape *a, const mt_shape *b);

/* ---- Operands and attributes */

mt_shape mt_input_dims(const mt_inference *it, size_t slot);
mt_dim mt_input_dim(const mt_inference *it, size_t slot, int64_t axis);
mt_dim_list mt_input_list(const mt_inference *it, size_t slot);
mt_dim mt_input_scalar(const mt_inference *it, size_t slot); /* of a tensor with one element */

/* Its data if it is a constant of at most MT_ELEMENTS_MAX numbers, else NULL. */
const mt_tensor *mt_input_constant(const mt_inference *it, size_t slot);

mt_dim_list mt_attr_list(const mt_inference *it, const char *name);
mt_dim mt_attr_dim(const mt_inference *it, const char *name); /* an integer; unknown if it is absent */
bool mt_attr_is(const mt_inference *it, const char *name, const char *text);

/* What older versions of an operator take as an attribute, and newer ones as an input. */
mt_dim_list mt_attr_or_input_list(const mt_inference *it, const char *name, size_t slot);

/* Whether its length is known and all its items are numbers. */
bool mt_list_is_numeric(const mt_dim_list *list);

/* One bit for each axis in the list. False if one is unknown, out of range or there twice. */
bool mt_axis_set(const mt_dim_list *axes, int32_t rank, uint32_t *set);

/* ---- Results. They keep the element type that they have; negative sizes become unknown. */

const mt_type *mt_shape_type(mt_inference *it, mt_dtype dtype, const mt_shape *shape);
void mt_give_shape(mt_inference *it, size_t slot, mt_shape shape);
void mt_give_shape_of_input(mt_inference *it, size_t slot, size_t input);
void mt_give_dtype(mt_inference *it, size_t slot, mt_dtype dtype); /* and keeps the shape */

/* Gives the first result a shape, and these elements if they fill it and its type is one that is followed. */
void mt_give_elements(mt_inference *it, mt_shape shape, const mt_dim_list *elements);

/* The first operand read with other strides: how Slice, Transpose and Expand move a small tensor's elements.
 */
typedef struct {
    mt_shape shape;
    int64_t offset, strides[MT_RANK_MAX];
} mt_shape_view;

/* The strides are all 0 unless it is small. */
mt_shape_view mt_shape_view_of(const mt_shape *shape);
void mt_give_view(mt_inference *it, const mt_shape_view *view);

#endif
