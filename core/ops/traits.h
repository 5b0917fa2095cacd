/* The table of meaning: what an operator does, and what it does with each operand. Which types it takes is
 * the schema's to say (schema.h). A row is found by domain and name, and serves all versions. An operator
 * without a row, and a call of a function, has no trait and no role. */
#ifndef MT_OPS_TRAITS_H
#define MT_OPS_TRAITS_H

#include "core/graph/query.h"

typedef uint64_t mt_traits;
#define MT_TRAIT(bit) ((mt_traits)1 << (bit))

/* The outputs hold only elements of the MT_DATA operands, or copies of a constant. */
#define MT_COPIES MT_TRAIT(0)   /* the same tensor: Identity, Dropout */
#define MT_RESHAPES MT_TRAIT(1) /* the same elements in the same order */
#define MT_PERMUTES MT_TRAIT(2) /* the same elements in another order */
#define MT_REPEATS MT_TRAIT(3)  /* Expand, Tile */
#define MT_PICKS MT_TRAIT(4)    /* some of them: Slice, Split */
#define MT_LOOKS_UP MT_TRAIT(5) /* some of them, by index: Gather */
#define MT_JOINS MT_TRAIT(6)    /* those of several operands: Concat */
#define MT_PADS MT_TRAIT(7)     /* with a fill among them, which is zero unless given: Pad, Trilu */
#define MT_CHOOSES MT_TRAIT(8)  /* each from one operand or another, as the run decides: Where, ScatterND */
#define MT_FILLS MT_TRAIT(9)    /* of no operand: ConstantOfShape */
#define MT_KEEPS_ORDER (MT_COPIES | MT_RESHAPES)
#define MT_KEEPS_ALL (MT_KEEPS_ORDER | MT_PERMUTES | MT_REPEATS)
#define MT_MOVES (MT_KEEPS_ALL | MT_PICKS | MT_LOOKS_UP | MT_JOINS | MT_PADS | MT_CHOOSES | MT_FILLS)

/* Element by element. */
#define MT_CASTS MT_TRAIT(10)       /* Cast, CastLike */
#define MT_ADDS MT_TRAIT(11)        /* its MT_TERM operands, with either sign */
#define MT_MULTIPLIES MT_TRAIT(12)  /* its MT_FACTOR operands, or one by an attribute */
#define MT_DIVIDES MT_TRAIT(13)     /* Div, Mod, Reciprocal */
#define MT_CLAMPS MT_TRAIT(14)      /* Min, Max, Clip */
#define MT_SIGNS MT_TRAIT(15)       /* keeps each magnitude: Neg, Abs */
#define MT_RECTIFIES MT_TRAIT(16)   /* a slope on either side of zero: Relu, LeakyRelu */
#define MT_GATES MT_TRAIT(17)       /* x times a factor from 0 to 1 that depends on x: Gelu, Swish */
#define MT_ROUNDS MT_TRAIT(18)      /* to a whole number */
#define MT_POWERS MT_TRAIT(19)      /* Pow, Sqrt, Reciprocal */
#define MT_EXPONENTIAL MT_TRAIT(20) /* Exp, Log and their like */
#define MT_PERIODIC MT_TRAIT(21)    /* of an angle */
#define MT_COMPARES MT_TRAIT(22)    /* gives truth values */
#define MT_CURVE MT_TRAIT(23)       /* any other function of one number */

/* Over many elements. */
#define MT_SUMS MT_TRAIT(24)     /* it adds many numbers up, whether or not the sum is its result */
#define MT_TOTALS MT_TRAIT(25)   /* the result is that sum, or its mean: ReduceSum, AveragePool, CumSum */
#define MT_RUNNING MT_TRAIT(26)  /* one result for each element so far: CumSum */
#define MT_EXTREMES MT_TRAIT(27) /* the largest or the least: ReduceMax, MaxPool */
#define MT_REDUCES MT_TRAIT(28)  /* over whole axes */
#define MT_POOLS MT_TRAIT(29)    /* over windows */
#define MT_SQUARES MT_TRAIT(30)  /* it squares them first: ReduceL2, the normalisations */
#define MT_PRODUCT MT_TRAIT(31)  /* sums of products of its MT_FACTOR operands: MatMul, Conv */
#define MT_CONVOLVES MT_TRAIT(32)
#define MT_NORMALISES MT_TRAIT(33)
#define MT_SOFTMAX MT_TRAIT(34)
#define MT_ATTENDS MT_TRAIT(35)
#define MT_RECURRENT MT_TRAIT(36)
#define MT_INTERPOLATES MT_TRAIT(37)
#define MT_DECIDES MT_TRAIT(38) /* ranks numbers, and gives indices: ArgMax, TopK */

#define MT_BOUNDED MT_TRAIT(39)  /* the first output is from `low` to `high` */
#define MT_INSPECTS MT_TRAIT(40) /* gives sizes: Shape, Size */
#define MT_COUNTS MT_TRAIT(41)   /* Range */
#define MT_RANDOM MT_TRAIT(42)
#define MT_CONTROLS MT_TRAIT(43) /* runs subgraphs */
#define MT_QUANTISES MT_TRAIT(44)
#define MT_DEQUANTISES MT_TRAIT(45)
#define MT_ON_CODES MT_TRAIT(46)     /* computes with MT_CODES operands */
#define MT_INTEGER_SUMS MT_TRAIT(47) /* and gives their sums unscaled: MatMulInteger */
#define MT_BLOCK_SCALED MT_TRAIT(48) /* it has a scale for each block of a weight */
#define MT_SEQUENCES MT_TRAIT(49)    /* it takes or gives sequences or optionals */
#define MT_UNDESCRIBED MT_TRAIT(50)  /* none of the above describes what it computes */

typedef enum {
    MT_NO_ROLE,   /* it computes with the elements in a way that has no name here */
    MT_DATA,      /* moved or cast */
    MT_TERM,      /* added, or the bias of a product */
    MT_FACTOR,    /* the result is linear in it, but for a bias */
    MT_DIVISOR,   /* zero gives inf or NaN */
    MT_LOGARITHM, /* zero does, and anything below */
    MT_RADICAND,  /* below zero gives NaN */
    MT_UNIT,      /* beyond -1 and 1 gives NaN */
    MT_EXPONENT,
    MT_LOWER,      /* the result is not below it: each operand of Max, `min` of Clip */
    MT_UPPER,      /* nor above it */
    MT_MASK,       /* added to attention scores, or says which to hide */
    MT_CODES,      /* quantised numbers */
    MT_SCALE,      /* of codes */
    MT_ZERO_POINT, /* of codes */
    MT_INDEX,      /* positions in another operand */
    MT_SIZE,       /* decides the shape of the result */
    MT_SETTING,    /* axes, a condition, a mode */
    MT_UNREAD,     /* only its shape or its type is looked at */
} mt_operand_role;

enum { MT_MOST_ROLES = 12 };

typedef struct mt_meaning {
    const char *domain;
    const char *ops; /* "Add Sub" */
    mt_traits traits;
    mt_operand_role roles[MT_MOST_ROLES]; /* by input; the inputs of a variadic operator all have the first */
    double low, high;
    bool variadic;
    /* The row that holds instead where an attribute or an old form changes the meaning, else NULL. */
    const struct mt_meaning *(*refine)(const mt_node *node);
} mt_meaning;

/* Never NULL, and `node` may be. */
const mt_meaning *mt_meaning_of(const mt_node *node);
mt_operand_role mt_node_role(const mt_node *node, size_t slot);

/* Whether it has any of the traits. */
static inline bool mt_node_has(const mt_node *node, mt_traits traits)
{
    return (mt_meaning_of(node)->traits & traits) != 0;
}

/* No type gives a better result than the one that its data comes in. */
static inline bool mt_node_moves_data(const mt_node *node)
{
    return mt_node_has(node, MT_MOVES);
}

static inline bool mt_node_casts(const mt_node *node)
{
    return mt_node_has(node, MT_CASTS);
}

static inline bool mt_node_ignores_elements(const mt_node *node, size_t slot)
{
    return mt_node_role(node, slot) == MT_UNREAD;
}

/* The rows, in meanings.c. An empty one ends them. */
extern const mt_meaning mt_meanings[];

#endif
