/* A folder for each family of passes, whose family.c lists them. */
#ifndef MT_REWRITES_FAMILIES_H
#define MT_REWRITES_FAMILIES_H

#include "passes/pass.h"

extern const mt_pass_family mt_family_convert, mt_family_adapt, mt_family_quantize, mt_family_float8,
    mt_family_tidy, mt_family_restore, mt_family_repair, mt_family_manual;

#endif
