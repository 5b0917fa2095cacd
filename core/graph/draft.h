/* The inside of a snapshot and of an edit: for core/graph and the file reader only. */
#ifndef MT_GRAPH_DRAFT_H
#define MT_GRAPH_DRAFT_H

#include "core/graph/edit.h"
#include "core/graph/trie.h"

struct mt_graph {
    _Atomic size_t references;
    mt_arena arena;
    const mt_graph *base;     /* retained */
    const mt_graph *original; /* the first of the chain: the file as it was read */
    bool finished;
    uint32_t *_Atomic numbers; /* by node id, from malloc: made when the first is asked for */
    const mt_source *source;
    int64_t ir_version;
    mt_trie nodes, values, scopes;
    struct mt_name_slot *first_names; /* the original's array */
    mt_trie names;                    /* the chains */
    uint32_t name_mask;
    uint32_t node_limit, value_limit, scope_limit, node_count;
};

struct mt_member {
    const struct mt_member *next;
    mt_value_id value;
};

struct mt_edit {
    mt_graph *draft; /* NULL once it is finished */
    mt_arena *owner;
};

/* An edit with no base and no scope yet. Before the first name, size the table for about as many as will
 * come. */
mt_edit *mt_edit_begin_empty(mt_arena *owner);
void mt_draft_expect_names(mt_edit *edit, size_t names);

/* The draft's own copy of a record, to change. */
mt_node *mt_draft_node(mt_edit *edit, mt_node_id id);
mt_value *mt_draft_value(mt_edit *edit, mt_value_id id);
mt_scope *mt_draft_scope(mt_edit *edit, mt_scope_id id);

/* New records. Names are not copied. A node has no operands yet. */
mt_node *mt_draft_new_node(mt_edit *edit, mt_place place, const char *name);
mt_value *mt_draft_new_value(mt_edit *edit, mt_scope_id scope, const char *name);
mt_scope *mt_draft_new_scope(mt_edit *edit, mt_scope_kind kind, mt_scope_id parent);

/* Gives the node these attributes, which are not copied, and all that follows: it owns their bodies, and if
 * it is a Constant its output gets the tensor. */
void mt_draft_set_attrs(mt_edit *edit, mt_node *node, const mt_attr *attrs, size_t count);

/* Removes a body or a function with all that is in it. */
void mt_draft_remove_scope(mt_edit *edit, mt_scope_id id);

void mt_draft_drop_input(mt_edit *edit, mt_scope_id scope, mt_value_id input);

/* Puts a node into its scope's list, or takes it out. */
void mt_draft_link(mt_edit *edit, mt_node *node, mt_place place);
void mt_draft_unlink(mt_edit *edit, mt_node *node);

/* Enters a record's present name in the table. Entries are never removed: lookups check them. */
void mt_draft_index_node(mt_edit *edit, const mt_node *node);
void mt_draft_index_value(mt_edit *edit, const mt_value *value);
void mt_draft_index_new_value(mt_edit *edit, mt_value *value); /* and notes whether it is a duplicate */

/* For the reader: the name will be entered or looked up soon, and its bucket is unlikely to be in the cache.
 */
void mt_draft_prefetch_name(const mt_edit *edit, const char *name, bool of_node);

/* The value of that name in this very scope, or NULL. */
const mt_value *mt_graph_local_value(const mt_graph *graph, mt_scope_id scope, const char *name);

const char *mt_draft_fresh_node_name(mt_edit *edit, const char *hint);

#endif
