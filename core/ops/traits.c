#include "core/ops/traits.h"

#include "core/ops/schema.h"

#include <assert.h>
#include <pthread.h>

static const mt_meaning *by_op[MT_OP_LIMIT];
static pthread_once_t indexed = PTHREAD_ONCE_INIT;

static void index_meanings(void)
{
    for (const mt_meaning *row = mt_meanings; row->ops; row++) {
        for (const char *names = row->ops; *names;) {
            size_t index = mt_op_index(mt_op_take_name(row->domain, &names));
            assert(!by_op[index]);
            by_op[index] = row;
        }
    }
}

const mt_meaning *mt_meaning_of(const mt_node *node)
{
    static const mt_meaning unknown;
    const mt_op *op = mt_op_first_version_of(node);
    if (!op)
        return &unknown;
    pthread_once(&indexed, index_meanings);
    const mt_meaning *row = by_op[mt_op_index(op)];
    const mt_meaning *refined = row && row->refine ? row->refine(node) : NULL;
    return refined ? refined : row ? row : &unknown;
}

mt_operand_role mt_node_role(const mt_node *node, size_t slot)
{
    const mt_meaning *row = mt_meaning_of(node);
    return row->variadic ? row->roles[0] : slot < MT_MOST_ROLES ? row->roles[slot] : MT_NO_ROLE;
}
