/* Comparing the data of tensors and attributes, from any two models. */
#ifndef MT_DIFF_COMPARE_H
#define MT_DIFF_COMPARE_H

#include "core/graph/graph.h"

typedef struct {
    bool same;           /* in type, shape and every element */
    const char *problem; /* why the elements could not be compared, or NULL */
    bool measured;       /* both hold real numbers in one shape, so the figures below are set */
    uint64_t differing;  /* elements */
    double error;        /* relative L2 against the first, or absolute where that is all zero */
    double largest;      /* absolute difference. Both are inf where only one side is finite */
} mt_tensor_difference;

/* Reads both block by block, on all cores if they are large; so it reports progress, and may unwind. */
mt_tensor_difference mt_tensor_compare(const mt_tensor *before, const mt_tensor *after);

/* Whether the values are the same, bit for bit. Names are not compared, nor what is inside bodies. */
bool mt_attr_same(const mt_attr *a, const mt_attr *b);

/* Whether an integer attribute of this name is, by custom, the number of an element type. */
bool mt_attr_names_type(const char *name);

/* Its value in a few words: 3, 'linear', [0, 2, 3, 1], f32[2,2]. Long lists and texts are cut. */
const char *mt_attr_brief(mt_arena *arena, const mt_attr *attr);

/* "f32[2,2]" */
const char *mt_tensor_brief(mt_arena *arena, const mt_tensor *tensor);

/* One element of a readable tensor of real numbers, with the digits that tell any two of its type apart. */
const char *mt_element_brief(mt_arena *arena, const mt_tensor *tensor, uint64_t index);

#endif
