/* Which type the rest of the model expects of a value. */
#include "core/analysis/flow.h"
#include "core/graph/query.h"
#include "core/ops/schema.h"
#include "passes/rewrites/repair/mend.h"

/* How many values are followed, and how many readers and operands of each are looked at. */
enum { LOOK_AHEAD = 64 };

typedef struct {
    mt_arena *arena;
    const mt_graph *graph;
    mt_id_list followers; /* they take their type from the value, so they cannot vouch for it */
    mt_id_list peers;     /* they must have the type of a follower */
    mt_votes votes;
} poll;

static bool follows(const poll *p, mt_value_id id)
{
    for (size_t i = 0; i < p->followers.count; i++)
        if (p->followers.items[i] == id)
            return true;
    return false;
}

static void add_follower(poll *p, mt_value_id id)
{
    if (id != MT_NONE && !follows(p, id))
        MT_PUSH(p->arena, p->followers, id);
}

static void ask_operator(poll *p, const mt_node *node, size_t slot)
{
    const mt_op *op = mt_op_of(p->graph, node);
    const mt_formal *formal = op ? mt_op_input(op, slot) : NULL;
    if (!formal || formal->arity == MT_VARIADIC_MIXED)
        return;
    p->votes.of[mt_op_sole_type(op, formal)]++;
    for (size_t i = 0; i < node->input_count && i < LOOK_AHEAD; i++)
        if (mt_op_input(op, i) && mt_op_input(op, i)->var == formal->var)
            MT_PUSH(p->arena, p->peers, node->inputs[i]);
    for (size_t i = 0; i < node->output_count && i < LOOK_AHEAD; i++)
        if (mt_op_output(op, i) && mt_op_output(op, i)->var == formal->var)
            add_follower(p, node->outputs[i]);
}

static void ask_reader(poll *p, mt_use use)
{
    const mt_node *node = mt_graph_node(p->graph, use.node);
    mt_channels channels = {0};
    if (!mt_node_channels(p->arena, p->graph, node, &channels) || !node->callee)
        ask_operator(p, node, use.slot);
    for (size_t i = 0; i < channels.list.count; i++) {
        mt_channel channel = channels.list.items[i];
        for (size_t k = 0; channel.input == use.slot && k < channels.scope_count; k++)
            add_follower(p, mt_graph_scope(p->graph, channels.scopes[k])->inputs[channel.inner_input].value);
    }
}

static void ask_owner(poll *p, const mt_value *value, const mt_scope *body)
{
    const mt_node *owner = mt_graph_node(p->graph, body->owner);
    mt_channels channels;
    if (!mt_node_channels(p->arena, p->graph, owner, &channels)) {
        p->votes.of[mt_type_leaf(value->declared)]++; /* the declaration is all that such an owner shows */
        return;
    }
    for (size_t i = 0; i < channels.list.count; i++) {
        mt_channel channel = channels.list.items[i];
        if (channel.inner_output == MT_NO_PORT || body->outputs[channel.inner_output].value != value->id)
            continue;
        if (channel.input != MT_NO_PORT)
            MT_PUSH(p->arena, p->peers, owner->inputs[channel.input]);
        for (size_t k = 0; k < channels.scope_count; k++)
            MT_PUSH(p->arena, p->peers,
                    mt_graph_scope(p->graph, channels.scopes[k])->outputs[channel.inner_output].value);
        if (channel.output != MT_NO_PORT)
            add_follower(p, owner->outputs[channel.output]);
    }
}

mt_votes mt_votes_on(mt_arena *arena, const mt_graph *graph, const mt_value *value, mt_value_id source)
{
    poll p = {.arena = arena, .graph = graph};
    add_follower(&p, value->id);
    for (size_t i = 0; i < p.followers.count && i < LOOK_AHEAD; i++) {
        const mt_value *follower = mt_graph_value(graph, p.followers.items[i]);
        const mt_scope *scope = mt_graph_scope(graph, follower->scope);
        if (follower->output_count && scope->kind == MT_SCOPE_MAIN)
            p.votes.of[mt_type_leaf(follower->declared)]++;
        else if (follower->output_count && scope->kind == MT_SCOPE_BODY)
            ask_owner(&p, follower, scope);
        for (size_t k = 0; k < follower->use_count && k < LOOK_AHEAD && p.followers.count < 4 * LOOK_AHEAD;
             k++)
            ask_reader(&p, follower->uses[k]);
    }
    mt_ids_sort_unique(&p.followers);
    mt_ids_sort_unique(&p.peers);
    for (size_t i = 0; i < p.peers.count; i++) {
        const mt_value *peer = mt_graph_value(graph, p.peers.items[i]);
        if (peer && peer->id != source && !mt_ids_contain(&p.followers, peer->id))
            p.votes.of[mt_type_leaf(peer->type)]++;
    }
    p.votes.of[MT_UNKNOWN] = 0;
    return p.votes;
}
