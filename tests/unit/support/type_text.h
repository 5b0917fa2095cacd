#ifndef MT_TESTS_TYPE_TEXT_H
#define MT_TESTS_TYPE_TEXT_H

#include "tests/unit/support/support.h"

/* "f16[N,3]" */
static inline const char *test_type_text(const mt_type *type)
{
    mt_arena *arena = test_arena();
    return mt_arena_printf(arena, "%s%s", mt_type_text(arena, type), mt_shape_text(arena, type));
}

#endif
