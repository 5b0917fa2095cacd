#include "core/infer/infer.h"

#include "core/infer/walk.h"

/* Inputs of bodies and of functions are typed by the nodes that pass them. */
static bool is_source(const mt_value *value)
{
    return value->producer == MT_NONE && (!value->is_input || value->tensor || value->scope == MT_MAIN);
}

static void walk_everything(mt_walk *walk)
{
    MT_EACH_VALUE (value, walk->graph)
        if (is_source(value))
            mt_settle_source(walk, value);
    mt_walk_scope(walk, MT_MAIN);
    mt_calls_finish(walk);
}

static mt_walk begin_walk(mt_edit *edit, mt_arena *scratch)
{
    mt_walk walk = mt_walk_begin(mt_edit_draft(edit), mt_edit_arena(edit), scratch);
    walk.edit = edit;
    return walk;
}

void mt_infer_all(mt_edit *edit)
{
    mt_scratch scratch;
    mt_walk walk = begin_walk(edit, mt_scratch_open(&scratch));
    walk_everything(&walk);
    mt_scratch_close(&scratch);
}

const mt_graph *mt_infer_from_inputs_alone(mt_arena *arena, const mt_graph *graph)
{
    mt_scratch scratch;
    mt_edit *edit = mt_edit_begin(mt_scratch_open(&scratch), graph);
    MT_EACH_VALUE (value, graph)
        if (!value->is_input || value->scope != MT_MAIN)
            mt_edit_declare(edit, value->id, NULL);
    mt_infer_all(edit);
    const mt_graph *result = mt_graph_owned_by(arena, mt_edit_finish(edit));
    mt_scratch_close(&scratch);
    return result;
}

void mt_infer_changes(mt_edit *edit, bool outputs_follow)
{
    mt_scratch scratch;
    mt_walk walk = begin_walk(edit, mt_scratch_open(&scratch));
    walk.base = mt_edit_base(edit);
    walk.outputs_follow = outputs_follow;
    if (!walk.base || !mt_pending_run(&walk)) {
        walk.calls = mt_calls_begin(walk.scratch, walk.graph);
        walk_everything(&walk);
    }
    mt_scratch_close(&scratch);
}
