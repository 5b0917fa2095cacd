/* A column of the table of meaning: what becomes of an operator's results when an operand is multiplied by a
 * positive number s. Traits and roles say it for most; rows in degrees.c say the rest. What is not known to
 * be homogeneous is not. */
#ifndef MT_ANALYSIS_DEGREES_H
#define MT_ANALYSIS_DEGREES_H

#include "core/ops/traits.h"

typedef enum {
    MT_DEGREE_NONE,     /* not homogeneous: the operand must come as it is */
    MT_DEGREE_SHARED,   /* all such operands need the result's factor: Add, Concat, Relu, a bias */
    MT_DEGREE_CARRIED,  /* the result gains s^power: Mul, MatMul, Sqrt, a normalisation's gain */
    MT_DEGREE_ABSORBED, /* the result is the same, if each such operand has s^power and the epsilon s^2 */
    MT_DEGREE_UNREAD,
} mt_degree_kind;

typedef struct {
    mt_degree_kind kind;
    double power; /* a multiple of a half */
} mt_degree;

mt_degree mt_degree_of(const mt_graph *graph, const mt_node *node, size_t slot);

/* The result is the first output, or with MT_PICKS each of them. Other outputs do not change, but for this
 * one, the sum of the absorbed operands: NULL unless the node gives it. */
const mt_value *mt_absorbed_sum(const mt_graph *graph, const mt_node *node);

/* The attribute "epsilon" of a node that absorbs, or its default; 0 if it has none. */
double mt_absorbing_epsilon(const mt_node *node);

#endif
