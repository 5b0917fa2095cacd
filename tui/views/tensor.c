/* The tensor view: opening a value, its keys, and what surrounds its four forms. */
#include "tui/views/tensor.h"
#include "core/base/progress.h"
#include "core/diff/compare.h"
#include "core/graph/query.h"
#include "core/runtime/save.h"
#include "passes/select.h"
#include "tui/commands/overwrite.h"
#include "tui/views/actions.h"
#include "tui/views/run.h"
#include "tui/views/terminal.h"
#include "tui/views/widgets.h"

#include <inttypes.h>
#include <string.h>

#define FAR (INT64_MAX / 2)

enum { FEWEST_ELEMENT_LINES = 7, MOST_ELEMENT_LINES = 13 };

static const double TURN = 0.006; /* seconds of reading between looks at the keyboard */
static const char *const side_names[MT_SIDE_COUNT] = {"model", "reference", "difference"};

static void forget(void *context)
{
    mt_tensor_state *state = context;
    mt_arena arena = state->open ? state->open->arena : (mt_arena){0};
    mt_arena_free(&arena);
    state->open = NULL;
    mt_heat_free(&state->heat);
    for (size_t i = 0; i < MT_COUNT(state->sortings); i++)
        mt_sorting_forget(&state->sortings[i]);
}

/* ---- Opening */

typedef struct {
    mt_app *app;
    mt_id_list values;
    size_t place;
    const mt_run_place *run;
} request;

static const mt_graph *graph_shown(const mt_app *app)
{
    return app->display.result ? app->display.result : app->display.graph;
}

static void free_measurement(void *measurement)
{
    mt_measurement_free(measurement);
}

static mt_status read_weight(mt_app *app, mt_arena *arena, const mt_value *weight, mt_open_tensor *open,
                             mt_error *err)
{
    const mt_measurement *measurement = mt_app_measurement(app);
    const mt_graph *original;
    MT_TRY(mt_session_open_reference(app->session, arena, app->session->setup.against, &original, err));
    return mt_weight_numbers(arena, graph_shown(app), weight, original,
                             measurement ? measurement->as : app->session->target, &open->numbers, err);
}

static mt_status run_for(const request *asked, mt_arena *arena, const mt_value *value, mt_open_tensor *open,
                         mt_error *err)
{
    mt_app *app = asked->app;
    if (!mt_whole_measurement(app))
        return mt_fail(err, MT_ERR_USAGE, "'%s' has numbers only in a run; %s measures the model",
                       value->name, mt_app_key(app, MT_DO_MEASURE).chars);
    mt_run_place run = asked->run ? *asked->run : mt_part_worst_run(app);
    if (run.step == MT_EVERY_STEP)
        run.step = mt_worst_step(mt_whole_measurement(app), run.sample);
    mt_measurement *measurement;
    MT_TRY(mt_part_measure(app, run, value->id, &measurement, err));
    mt_arena_own(arena, free_measurement, measurement);
    open->run = mt_part_text(arena, mt_whole_measurement(app), run);
    return mt_watched_numbers(arena, measurement, value, &open->numbers, err);
}

/* The same tensor in another run, or one like it, keeps the slice and the cursor. */
static void show(mt_app *app, mt_open_tensor *open)
{
    mt_tensor_state *state = mt_tensor_state_of(app);
    const mt_tensor *tensor = open->numbers.sides.of[MT_SIDE_MODEL],
                    *last = state->open ? state->plane.tensor : NULL;
    if (!last || !mt_tensor_same_shape(last, tensor)) {
        state->plane = mt_plane_of(tensor);
        bool is_image = tensor->rank > 3 && tensor->dims[1] > 1;
        state->channel_axis = is_image ? open->run != NULL : tensor->rank ? tensor->rank - 1 : 0;
        if (mt_axis_size(tensor, state->channel_axis) == 1)
            state->channel_axis = mt_axis_after(tensor, state->channel_axis);
    }
    state->plane.tensor = tensor;
    forget(state);
    state->open = open;
    state->side = open->numbers.sides.of[state->side] ? state->side : MT_SIDE_MODEL;
    mt_app_show(app, MT_VIEW_TENSOR);
}

static mt_status open_tensor(void *context, mt_error *err)
{
    const request *asked = context;
    mt_app *app = asked->app;
    const mt_value *value = mt_graph_value(graph_shown(app), asked->values.items[asked->place]);
    mt_quant quant;
    bool is_weight = value->tensor || (mt_quant_of_codes(graph_shown(app), value, &quant) &&
                                       mt_weight_under(graph_shown(app), quant.wide));
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    mt_open_tensor *open = MT_NEW(arena, mt_open_tensor);
    open->name = mt_arena_strdup(arena, value->name);
    open->value = value->id;
    open->place = asked->place;
    for (size_t i = 0; i < asked->values.count; i++)
        MT_PUSH(arena, open->others, asked->values.items[i]);
    mt_status status =
        is_weight ? read_weight(app, arena, value, open, err) : run_for(asked, arena, value, open, err);
    if (status != MT_OK) {
        mt_scratch_close(&scratch);
        return status;
    }
    mt_survey_begin(arena, &open->survey, open->numbers.sides);
    open->arena = mt_scratch_keep(&scratch);
    show(app, open);
    return MT_OK;
}

void mt_tensor_open_value(mt_app *app, mt_value_id value, const mt_run_place *run)
{
    if (mt_graph_value(graph_shown(app), value))
        mt_app_work(app, open_tensor, &(request){app, {&value, 1}, 0, run});
    else
        mt_app_say(app, MT_PLAIN, "The preview removes this value.");
}

static void open_node(mt_app *app, mt_node_id id)
{
    const mt_node *node = mt_graph_node(graph_shown(app), id);
    mt_id_list values =
        node ? mt_node_numbers(&app->work, graph_shown(app), node, mt_app_measurement(app)) : (mt_id_list){0};
    if (values.count)
        mt_app_work(app, open_tensor, &(request){app, values});
    else if (!node)
        mt_app_say(app, MT_PLAIN, "Select a node, an input, an output or a weight to see its numbers.");
    else if (mt_app_measurement(app))
        mt_app_say(app, MT_PLAIN, "This node has no weight, and no floats of it were measured.");
    else
        mt_app_say(app, MT_PLAIN, "This node has no weight; %s measures the values that it computes.",
                   mt_app_key(app, MT_DO_MEASURE).chars);
}

void mt_tensor_open_selected(mt_app *app)
{
    mt_row row = app->under == MT_VIEW_GRAPH ? mt_outline_selected(&app->display.outline) : (mt_row){0};
    const mt_view *view = mt_views[app->view];
    const mt_value *listed = view->selected ? mt_graph_value(graph_shown(app), view->selected(app)) : NULL;
    if (listed && (listed->tensor || !listed->producer))
        mt_tensor_open_value(app, listed->id, NULL);
    else if (listed)
        open_node(app, listed->producer);
    else if (row.kind == MT_ROW_INPUT || row.kind == MT_ROW_OUTPUT)
        mt_tensor_open_value(app, row.id, NULL);
    else
        open_node(app, row.kind == MT_ROW_NODE ? row.id : MT_NONE);
}

/* ---- Commands */

mt_status mt_tensor_open_named(mt_app *app, const char *name, mt_error *err)
{
    const mt_value *value;
    MT_TRY(mt_select_value(&app->work, graph_shown(app), name, &value, err));
    const mt_value *weight = mt_weight_under(graph_shown(app), value);
    mt_value_id id = weight ? weight->id : value->id;
    return open_tensor(&(request){app, {&id, 1}}, err);
}

static mt_status return_to_view(mt_app *app, mt_error *err)
{
    if (!mt_tensor_state_of(app)->open)
        return mt_fail(err, MT_ERR_USAGE, "no tensor is open; %s opens the selected one",
                       mt_app_key(app, MT_DO_NUMBERS).chars);
    app->view = MT_VIEW_TENSOR;
    return MT_OK;
}

mt_status mt_tensor_go(mt_app *app, const char *index, mt_error *err)
{
    mt_tensor_state *state = mt_tensor_state_of(app);
    MT_TRY(return_to_view(app, err));
    MT_TRY(mt_element_parse(state->plane.tensor, index, &state->plane.at, err));
    state->form = state->form == MT_FORM_MAP ? MT_FORM_MAP : MT_FORM_NUMBERS;
    return MT_OK;
}

mt_status mt_tensor_save(mt_app *app, const mt_call *call, mt_error *err)
{
    const mt_tensor_state *state = mt_tensor_state_of(app);
    MT_TRY(return_to_view(app, err));
    const char *path = mt_args_text(call->args, "FILE");
    MT_TRY(mt_may_write(call, path, MT_WRITES, err));
    MT_TRY(mt_npy_save(path, state->open->numbers.sides.of[state->side], err));
    mt_app_say(app, MT_GOOD, "Wrote the %s to %s.", state->side ? side_names[state->side] : "model's numbers",
               path);
    return MT_OK;
}

/* ---- Drawing */

static bool is_list(const mt_tensor_state *state)
{
    return state->open && (state->form == MT_FORM_WORST || state->form == MT_FORM_CHANNELS);
}

static size_t count(const mt_app *app)
{
    return is_list(mt_tensor_state_of(app)) ? mt_tensor_sheet(app).count : 0;
}

static void put_title(mt_app *app, mt_pen pen, const mt_open_tensor *open)
{
    const char *about =
        mt_arena_printf(&app->frame, "%s %s%s%s ", open->numbers.form,
                        strchr(mt_tensor_brief(&app->frame, open->numbers.sides.of[MT_SIDE_MODEL]), '['),
                        open->run ? ", on " : "", open->run ? open->run : "");
    int room = mt_pen_room(&pen);
    mt_putf(&pen, MT_BOLD, " %s ",
            mt_shorten(&app->frame, open->name, NULL, 0,
                       mt_clamp(room - 2 - mt_text_width(about), room / 3, room)));
    mt_put(&pen, MT_DIM, about);
}

static void put_figure(mt_pen *pen, const char *label, mt_style style, const char *figure)
{
    mt_putf(pen, MT_DIM, " %s ", label);
    mt_putf(pen, style, "%s ", figure);
}

static void put_totals(mt_pen pen, const mt_open_tensor *open)
{
    const mt_survey *survey = &open->survey;
    uint64_t total = survey->sides.of[MT_SIDE_MODEL]->count;
    if (survey->done < total)
        mt_putf(&pen, MT_RISKY,
                " of the first %" PRIu64 "%%:", (uint64_t)(100 * (double)survey->done / (double)total));
    put_figure(&pen, "peak", MT_PLAIN, mt_brief_text(survey->all.peak).chars);
    if (survey->all.not_finite)
        put_figure(&pen, "inf or NaN", MT_BAD, mt_whole_cell((double)survey->all.not_finite).chars);
    if (survey->sides.of[MT_SIDE_REFERENCE]) {
        double error = mt_totals_error(&survey->all);
        put_figure(&pen, "error", mt_error_style(error) | MT_BOLD, mt_error_cell(error).chars);
        put_figure(&pen, "largest difference", MT_PLAIN, mt_brief_text(survey->all.worst.size).chars);
    }
}

static void put_choices(mt_pen pen, const mt_tensor_state *state)
{
    static const char *const forms[MT_FORM_COUNT] = {"numbers", "map", "worst", "channels"};
    mt_put_choices(&pen, forms, MT_FORM_COUNT, state->form);
    if (is_list(state)) {
        if (state->form == MT_FORM_CHANNELS)
            mt_putf(&pen, MT_PLAIN, "  along axis %u", state->channel_axis);
        return;
    }
    if (state->open->numbers.sides.of[MT_SIDE_REFERENCE]) {
        mt_put(&pen, MT_LINE, "│");
        mt_put_choices(&pen, side_names, MT_SIDE_COUNT, state->side);
    }
    const mt_plane *plane = &state->plane;
    mt_put(&pen, MT_LINE, "│");
    mt_put(&pen, MT_DIM, " [");
    for (uint32_t axis = 0; axis < plane->tensor->rank; axis++) {
        mt_put(&pen, MT_DIM, axis ? ", " : "");
        if (axis == plane->axes[MT_DOWN] || axis == plane->axes[MT_ACROSS])
            mt_put(&pen, MT_ACCENT, axis == plane->axes[MT_DOWN] ? "↓" : "→");
        else
            mt_putf(&pen, MT_BOLD, "%" PRIu64, mt_axis_index(plane->tensor, axis, plane->at));
    }
    mt_put(&pen, MT_DIM, "]");
}

static void draw_list(mt_app *app, mt_box box)
{
    mt_tensor_state *state = mt_tensor_state_of(app);
    mt_sheet sheet = mt_tensor_sheet(app);
    mt_sheet_draw(app, box, sheet);
    mt_pen under_heads = mt_pen_at(box, 1);
    if (sheet.count)
        state->plane.at = mt_tensor_listed_element(state, mt_sheet_selected(app, sheet));
    else if (state->form == MT_FORM_WORST)
        mt_put(&under_heads, MT_DIM,
               state->open->numbers.sides.of[MT_SIDE_REFERENCE] ? " None differs." : " All are 0.");
    else
        mt_putf(&under_heads, MT_DIM, " It has no axis of up to %d channels here.", MT_MOST_CHANNELS);
}

/* Reads on for a moment with each drawing, and asks for the next until all is read. */
static void draw(mt_app *app, mt_box box)
{
    mt_tensor_state *state = mt_tensor_state_of(app);
    mt_open_tensor *open = state->open;
    if (!open) {
        mt_draw_empty(app, box, "The snapshot has changed since this tensor was opened.", MT_DO_CLOSE,
                      "goes back");
        return;
    }
    double deadline = mt_seconds() + TURN;
    put_title(app, mt_box_rule(&box), open);
    mt_pen totals = mt_pen_at(mt_box_take_top(&box, 1), 0);
    if (open->numbers.note) {
        mt_pen note = mt_pen_at(mt_box_take_top(&box, 1), 0);
        mt_putf(&note, MT_RISKY, " %s", open->numbers.note);
    }
    put_choices(mt_pen_at(mt_box_take_top(&box, 1), 0), state);
    mt_box element =
        mt_box_take_bottom(&box, mt_clamp(box.height * 2 / 5 + 1, FEWEST_ELEMENT_LINES, MOST_ELEMENT_LINES));
    if (state->form == MT_FORM_MAP)
        mt_tensor_draw_map(app, box, deadline);
    while (mt_seconds() < deadline && mt_survey_step(&open->survey)) {
    }
    if (open->survey.done < state->plane.tensor->count ||
        (state->form == MT_FORM_MAP && state->heat.done < state->heat.total))
        mt_terminal_wake();
    put_totals(totals, open);
    if (is_list(state))
        draw_list(app, box);
    else if (state->form == MT_FORM_NUMBERS)
        mt_tensor_draw_numbers(app, box);
    mt_tensor_draw_element(app, element);
}

/* ---- Keys */

static bool move_in_slice(mt_app *app, mt_action action)
{
    static const struct {
        mt_action back, forth;
        int way;
        int64_t by; /* 0 for a page */
    } moves[] = {{MT_DO_UP, MT_DO_DOWN, MT_DOWN, 1},
                 {MT_DO_FOLD, MT_DO_OPEN, MT_ACROSS, 1},
                 {MT_DO_PAGE_UP, MT_DO_PAGE_DOWN, MT_DOWN, 0},
                 {MT_DO_TOP, MT_DO_BOTTOM, MT_DOWN, FAR},
                 {MT_DO_FIRST_COLUMN, MT_DO_LAST_COLUMN, MT_ACROSS, FAR}};
    mt_tensor_state *state = mt_tensor_state_of(app);
    for (size_t i = 0; i < MT_COUNT(moves); i++) {
        if (action != moves[i].back && action != moves[i].forth)
            continue;
        int64_t by = moves[i].by ? moves[i].by : app->lists[MT_VIEW_TENSOR].box.height;
        by = action == moves[i].back ? -by : by;
        if (state->form == MT_FORM_MAP)
            mt_tensor_move_on_map(state, moves[i].way, by);
        else
            mt_plane_move(&state->plane, moves[i].way, by);
        return true;
    }
    return false;
}

static void show_form(mt_app *app, mt_tensor_form form)
{
    mt_tensor_state_of(app)->form = form;
    app->lists[MT_VIEW_TENSOR] = (mt_list){0};
}

static void next_side(mt_app *app, mt_tensor_state *state)
{
    if (state->open->numbers.sides.of[MT_SIDE_REFERENCE])
        state->side = (mt_side)((state->side + 1) % MT_SIDE_COUNT);
    else
        mt_app_say(app, MT_PLAIN,
                   "There is nothing to compare it with: no target, edit or --against changes it.");
}

static void turn(mt_app *app, mt_tensor_state *state, int way)
{
    if (state->form != MT_FORM_CHANNELS) {
        mt_plane_turn(&state->plane, way);
        return;
    }
    state->channel_axis = mt_axis_after(state->plane.tensor, state->channel_axis);
    mt_sorting_forget(mt_tensor_sheet(app).sorting);
    mt_app_select(app, 0);
}

/* One that cannot be shown is passed over by the next press. */
static void next_tensor(mt_app *app, mt_open_tensor *open)
{
    open->place = (open->place + 1) % open->others.count;
    if (open->others.count > 1)
        mt_app_work(app, open_tensor, &(request){app, open->others, open->place});
    else
        mt_app_say(app, MT_PLAIN, "There is no other tensor to show here.");
}

static bool act(mt_app *app, mt_action action)
{
    mt_tensor_state *state = mt_tensor_state_of(app);
    if (!state->open)
        return false;
    if (action == MT_DO_NEXT_FORM || action == MT_DO_NUMBERS)
        show_form(app, (mt_tensor_form)((state->form + 1) % MT_FORM_COUNT));
    else if (action == MT_DO_CHOOSE)
        show_form(app, state->form == MT_FORM_NUMBERS ? MT_FORM_MAP : MT_FORM_NUMBERS);
    else if (action == MT_DO_NEXT_SIDE)
        next_side(app, state);
    else if (action == MT_DO_NEXT_SLICE || action == MT_DO_PREVIOUS_SLICE)
        mt_plane_next_slice(&state->plane, action == MT_DO_PREVIOUS_SLICE);
    else if (action == MT_DO_AXIS_DOWN || action == MT_DO_AXIS_ACROSS)
        turn(app, state, action == MT_DO_AXIS_DOWN ? MT_DOWN : MT_ACROSS);
    else if (action == MT_DO_NEXT_TENSOR)
        next_tensor(app, state->open);
    else if (action == MT_DO_ELEMENT || action == MT_DO_SAVE)
        mt_app_ask_command(app, action == MT_DO_SAVE ? "save " : "element ");
    else
        return is_list(state) ? mt_sheet_act(app, mt_tensor_sheet(app), action) : move_in_slice(app, action);
    return true;
}

static mt_value_id selected(mt_app *app)
{
    const mt_open_tensor *open = mt_tensor_state_of(app)->open;
    return open ? open->value : MT_NONE;
}

const mt_view mt_numbers_view = {
    .title = "Tensor",
    .context = MT_KEYS_TENSOR,
    .hints = {MT_DO_NEXT_FORM, MT_DO_NEXT_SIDE, MT_DO_NEXT_SLICE, MT_DO_AXIS_ACROSS, MT_DO_NEXT_TENSOR,
              MT_DO_SAVE, MT_DO_CLOSE, MT_DO_ELEMENT, MT_DO_SORT_RIGHT, MT_DO_HELP},
    .state_size = sizeof(mt_tensor_state),
    .release = forget,
    .forget = forget,
    .draw = draw,
    .act = act,
    .count = count,
    .selected = selected,
};
