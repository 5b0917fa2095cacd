#include "tui/views/offers.h"
#include "tui/views/actions.h"
#include "tui/views/preview.h"
#include "tui/views/run.h"

#include <string.h>

/* ---- Options that need not be typed again. Each begins with a space, or is empty. */

static const char *option(const mt_selected *at, const char *name, const char *value)
{
    return value ? mt_arena_printf(at->arena, " %s %s", name, mt_quote(at->arena, value)) : "";
}

static const char *samples(const mt_selected *at)
{
    return at->app->session->setup.sample_args ? at->app->session->setup.sample_args : "";
}

/* Of all that chose the last samples, a pass takes only their files. */
static const char *sample_files(const mt_selected *at)
{
    mt_words words = {0};
    mt_error ignored;
    mt_words_split(at->arena, samples(at), &words, &ignored);
    for (size_t i = 0; i + 1 < words.count; i++)
        if (strcmp(words.items[i], "--inputs") == 0)
            return option(at, "--inputs", words.items[i + 1]);
    return "";
}

static const char *backend(const mt_selected *at)
{
    return option(at, "--for", at->app->session->backend ? at->app->session->backend->name : NULL);
}

static const char *provider(const mt_selected *at)
{
    return option(at, "--on", at->app->session->setup.options.provider);
}

static const char *reference(const mt_selected *at)
{
    return option(at, "--against", at->app->session->setup.against);
}

static const char *what_if(const mt_selected *at)
{
    mt_dtype target = at->app->session->target;
    bool is_absent = target && !at->app->display.outline.index->census.by_dtype[target].values;
    return option(at, "--as", is_absent ? mt_dtype_name(target) : NULL);
}

static const char *half(const mt_selected *at)
{
    return option(at, "--to", mt_dtype_name(at->app->session->target == MT_BF16 ? MT_BF16 : MT_F16));
}

/* A back end predicts only half-precision arithmetic. */
static const char *arithmetic(const mt_selected *at)
{
    return *what_if(at) && !mt_dtype_is_half(at->app->session->target) ? "" : backend(at);
}

static const char *measuring(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s%s%s%s%s", what_if(at), samples(at), arithmetic(at), provider(at),
                           reference(at));
}

static const char *predicting(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s%s%s%s", what_if(at), samples(at), arithmetic(at), reference(at));
}

static const char *running(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s%s", samples(at), reference(at));
}

static const char *tuning(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s%s%s%s", half(at), samples(at), backend(at), provider(at));
}

static const char *converting(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s%s", half(at), backend(at));
}

static const char *rescaling(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s%s%s", half(at), sample_files(at), backend(at));
}

static const char *quantising(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s --only %s", sample_files(at), mt_selected_sites(at));
}

/* The nodes, and the original if a measurement has named one. */
static const char *restoring(const mt_selected *at)
{
    const char *original = at->app->session->setup.against;
    return mt_arena_printf(at->arena, "%s --from%s%s", mt_selected_nodes(at), original ? " " : "",
                           original ? mt_quote(at->arena, original) : "");
}

static const char *requantising(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s%s", mt_selected_nodes(at),
                           option(at, "--from", at->app->session->setup.against));
}

static const char *mending(const mt_selected *at)
{
    return mt_arena_printf(at->arena, "%s%s", samples(at), *reference(at) ? reference(at) : " --against");
}

const mt_offer mt_offers[] = {
    {MT_OF_FINDING, "Fix it", MT_ON_FIX, .key = MT_DO_FIX},
    {MT_OF_FINDING, "Fix all of its rule", MT_ON_FIXES, .key = MT_DO_FIX_RULE},

    {MT_OF_ROW, "See the numbers", MT_ON_NUMBERS, .key = MT_DO_NUMBERS},
    {MT_OF_ROW, "Compute in another type", MT_ON_NODES | MT_ON_FLOAT, "preview set-precision",
     mt_selected_nodes, " --to ", MT_DO_SET_PRECISION, "a node, a fold or marks"},
    {MT_OF_ROW, "Quantise the weights", MT_ON_MATRIX, "preview quantize", quantising, " --to "},
    {MT_OF_ROW, "Restore from the original", MT_ON_NODES | MT_ON_QUANTISED, "preview restore", restoring,
     " "},
    {MT_OF_ROW, "Requantise more finely", MT_ON_NODES | MT_ON_QUANTISED, "preview requantize", requantising,
     " --bits "},
    {MT_OF_ROW, "Set the shape", MT_ON_INPUT, "preview set-shape", mt_selected_value, " "},
    {MT_OF_ROW, "Change the type for callers", MT_ON_PORT, "preview set-io-type", mt_selected_ports, " --to ",
     MT_DO_SET_IO_TYPE, "an input or an output of the model"},
    {MT_OF_ROW, "Remove from the outputs", MT_ON_OUTPUT, "preview remove-output", mt_selected_ports, ""},
    {MT_OF_ROW, "Set an attribute", MT_ON_NODE | MT_ON_ATTRIBUTES, "apply set-attr", mt_selected_nodes, " ",
     MT_DO_SET_ATTR, "a node or marks"},
    {MT_OF_ROW, "Set the constant", MT_ON_CONSTANT, "apply set-value", mt_selected_constant, " ",
     MT_DO_SET_VALUE, "a node that reads a constant"},
    {MT_OF_ROW, "Load the constant from a file", MT_ON_CONSTANT, "preview set-value", mt_selected_constant,
     " --from "},
    {MT_OF_ROW, "Read the bits as another type", MT_ON_BITS, "preview reinterpret", mt_selected_bits,
     " --format "},
    {MT_OF_ROW, "Rewire an input", MT_ON_NODE, "preview rewire", mt_selected_nodes, " "},
    {MT_OF_ROW, "Insert a Cast after it", MT_ON_READ, "preview insert-cast", mt_selected_value, " --to ",
     MT_DO_INSERT_CAST, "a row with a result"},
    {MT_OF_ROW, "Insert an operator after it", MT_ON_READ, "preview insert-node", mt_selected_value, " "},
    {MT_OF_ROW, "Bypass", MT_ON_NODES, "preview bypass", mt_selected_nodes, "", MT_DO_BYPASS,
     "a node or marks"},
    {MT_OF_ROW, "Rename", MT_ON_NAME, "apply rename", mt_selected_name, " ", MT_DO_RENAME,
     "a node, an input or an output"},
    {MT_OF_ROW, "Make its result an output", MT_ON_INNER, "apply add-output", mt_selected_value, "",
     MT_DO_ADD_OUTPUT, "a row with a result"},
    {MT_OF_ROW, "Extract as a model", MT_ON_NODES, "preview extract", mt_selected_cut, "", MT_DO_EXTRACT,
     "marks, or a row with a result"},

    {MT_OF_MODEL, "Fix all errors and warnings", MT_HAS_FIXES, .key = MT_DO_FIX_ALL},
    {MT_OF_MODEL, "Repair clashing types", MT_HAS_CLASHES, "preview repair", NULL, ""},
    {MT_OF_MODEL, "Measure", 0, "measure", measuring, " ", MT_DO_MEASURE},
    {MT_OF_MODEL, "Measure on a real provider", 0, "measure", running, " --on "},
    {MT_OF_MODEL, "Measure over several steps", MT_HAS_STATE, "measure", measuring, " --steps "},
    {MT_OF_MODEL, "Rank layers by their harm", MT_HAS_NARROW, "measure", predicting, " --rank "},
    {MT_OF_MODEL, "Tune to a tolerance", MT_HAS_F32, "tune", tuning, " ", MT_DO_TUNE},
    {MT_OF_MODEL, "Tune to a quantised format", MT_HAS_WEIGHTS, "tune", samples, " --to "},
    {MT_OF_MODEL, "Mend it from its original", MT_IS_NARROW, "tune", mending, " "},
    {MT_OF_MODEL, "Convert", MT_HAS_F32, "preview convert", converting, " "},
    {MT_OF_MODEL, "Rescale into range", MT_HAS_F32, "preview rescale", rescaling, " "},
    {MT_OF_MODEL, "Quantise", MT_HAS_WEIGHTS, "preview quantize", sample_files, " --to "},
    {MT_OF_MODEL, "Narrow i64 to i32", MT_HAS_I64, "preview narrow-integers", NULL, " "},
    {MT_OF_MODEL, "Show what has changed", MT_HAS_STEPS, "diff @0", NULL, ""},
    {MT_OF_MODEL, "Compare with another file", 0, "diff", NULL, " "},
    {MT_OF_MODEL, "Write an HTML report", 0, "report", NULL, " "},
    {MT_OF_MODEL, "Save the steps as a recipe", MT_HAS_STEPS, "recipe", NULL, " "},
    {MT_OF_MODEL, "Export, and verify that it loads", 0, "export --verify", NULL, " "},
    {0},
};

const char *mt_offer_line(const mt_offer *offer, const mt_selected *at)
{
    const char *words = offer->words ? offer->words(at) : "";
    return words ? mt_arena_printf(at->arena, "%s%s%s%s", offer->start, *words && *words != ' ' ? " " : "",
                                   words, offer->end)
                 : NULL;
}

static void start_line(mt_app *app, const mt_offer *offer, bool may_run)
{
    mt_selected at = mt_selected_in(app, app->view, &app->work);
    const char *line = mt_offer_line(offer, &at);
    if (line && may_run && !*offer->end)
        mt_app_run(app, line);
    else if (line)
        mt_app_ask_command(app, line);
    else if (at.row.is_family)
        mt_app_say(app, MT_PLAIN, "This row stands for several; %s opens it.",
                   mt_app_key(app, MT_DO_OPEN).chars);
    else
        mt_app_say(app, MT_PLAIN, "%s needs %s.", mt_actions[offer->key].name, offer->needs);
}

void mt_offer_take(mt_app *app, const mt_offer *offer)
{
    if (offer->start)
        start_line(app, offer, true);
    else
        mt_app_act(app, offer->key);
}

bool mt_offer_by_key(mt_app *app, mt_action action)
{
    const mt_offer *offer = mt_offers;
    while (offer->label && !(offer->key && offer->key == action && offer->start))
        offer++;
    if (!offer->label)
        return false;
    if (offer->kind == MT_OF_MODEL || !mt_preview_is_in_the_way(app))
        start_line(app, offer, false);
    return true;
}
