#include "passes/verify.h"

#include "passes/check.h"

static size_t count_of(const mt_finding_list *errors, const mt_rule *rule)
{
    size_t count = 0;
    for (size_t i = 0; i < errors->count; i++)
        count += errors->items[i].rule == rule;
    return count;
}

/* Totals are compared, because mending one error of a broken model may uncover the one behind it. */
static const mt_finding *added_error(mt_arena *arena, const mt_graph *before, const mt_graph *after)
{
    mt_touched part = mt_touched_between(arena, before, after);
    mt_finding_list now = mt_errors_in(arena, after, &part);
    if (!now.count)
        return NULL;
    mt_finding_list then = mt_errors_in(arena, before, &part);
    const mt_finding *first = NULL;
    const mt_rule *rule;
    for (size_t index = 0; now.count > then.count && (rule = mt_rule_at(index)); index++) {
        if (count_of(&now, rule) <= count_of(&then, rule))
            continue;
        const mt_finding *found = now.items;
        while (found->rule != rule)
            found++;
        first = !first || found < first ? found : first;
    }
    return first;
}

mt_status mt_check_no_new_error(const mt_graph *before, const mt_graph *after, mt_error *err)
{
    mt_scratch scratch;
    const mt_finding *added = added_error(mt_scratch_open(&scratch), before, after);
    mt_status status = added
                           ? mt_fail(err, MT_ERR_MODEL,
                                     "nothing was changed, because the result would have a new error, %s: %s",
                                     added->rule->id, added->message)
                           : MT_OK;
    mt_scratch_close(&scratch);
    return status;
}
