#include "core/infer/shapes/table.h"

#include <assert.h>
#include <pthread.h>

static const mt_shape_row *const families[] = {
    mt_shapes_attention, mt_shapes_classical, mt_shapes_container, mt_shapes_elementwise, mt_shapes_indexing,
    mt_shapes_product,   mt_shapes_reduce,    mt_shapes_reshape,   mt_shapes_source,      mt_shapes_spatial,
};

static const mt_shape_row *by_op[MT_OP_LIMIT];
static pthread_once_t indexed = PTHREAD_ONCE_INIT;

static void index_rule(const mt_shape_row *rule)
{
    for (const char *names = rule->ops; *names;) {
        for (const mt_op *op = mt_op_take_name(rule->domain, &names); op; op = mt_op_next_version(op)) {
            assert(!by_op[mt_op_index(op)]);
            by_op[mt_op_index(op)] = rule;
        }
    }
}

static void index_rules(void)
{
    for (size_t i = 0; i < MT_COUNT(families); i++)
        for (const mt_shape_row *rule = families[i]; rule->infer; rule++)
            index_rule(rule);
}

void mt_inference_apply_rule(mt_inference *it)
{
    pthread_once(&indexed, index_rules);
    const mt_shape_row *rule = by_op[mt_op_index(it->op)];
    if (!rule)
        return;
    rule->infer(it);

    /* The rule took each reference for an absent attribute, so its shapes rest on guesses. */
    for (size_t slot = 0; it->has_references && slot < it->node->output_count; slot++)
        it->outputs[slot] = mt_pool_without_shape(it->pool, it->outputs[slot]);
}
