#include "passes/rewrites/families.h"

#include "core/base/suggestion.h"
#include "core/base/text.h"

#include <string.h>

const mt_pass_family *const mt_pass_families[] = {
    &mt_family_convert, &mt_family_adapt,   &mt_family_quantize,
    &mt_family_float8,  &mt_family_restore, &mt_family_repair,
    &mt_family_tidy,    &mt_family_manual,  NULL,
};

const mt_pass *mt_pass_at(size_t index)
{
    for (const mt_pass_family *const *family = mt_pass_families; *family; family++)
        for (const mt_pass *const *pass = (*family)->passes; *pass; pass++)
            if (index-- == 0)
                return *pass;
    return NULL;
}

mt_status mt_pass_find(const char *name, const mt_pass **out, mt_error *err)
{
    mt_suggestion suggestion = {.typed = name};
    for (size_t i = 0; (*out = mt_pass_at(i)); i++) {
        if (strcmp((*out)->name, name) == 0)
            return MT_OK;
        mt_suggestion_offer(&suggestion, (*out)->name);
    }
    return mt_fail(err, MT_ERR_USAGE, "there is no pass '%s'%s", name,
                   suggestion.best ? mt_suggestion_text(&suggestion) : "; `passes` lists them");
}
