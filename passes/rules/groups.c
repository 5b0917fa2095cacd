#include "passes/rules/groups.h"

#include "core/base/suggestion.h"
#include "core/base/text.h"

#include <string.h>

const mt_rule_group *const mt_rule_groups[] = {
    &mt_rules_structure,     &mt_rules_shapes,
    &mt_rules_adapt,         &mt_rules_casts,
    &mt_rules_float8_errors, &mt_rules_float8_audit,
    &mt_rules_numerics,      &mt_rules_backend,
    &mt_rules_measured,      NULL,
};

const mt_rule *mt_rule_at(size_t index)
{
    for (const mt_rule_group *const *group = mt_rule_groups; *group; group++)
        for (const mt_rule *const *rule = (*group)->rules; *rule; rule++)
            if (index-- == 0)
                return *rule;
    return NULL;
}

mt_status mt_rule_find(const char *id, const mt_rule **out, mt_error *err)
{
    mt_suggestion suggestion = {.typed = id};
    for (size_t i = 0; (*out = mt_rule_at(i)); i++) {
        if (strcmp((*out)->id, id) == 0)
            return MT_OK;
        mt_suggestion_offer(&suggestion, (*out)->id);
    }
    return mt_fail(err, MT_ERR_USAGE, "there is no rule '%s'%s", id,
                   suggestion.best ? mt_suggestion_text(&suggestion) : "; `rules` lists them");
}
