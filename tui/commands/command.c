/* From words to a command's function, and what surrounds every call: --json, -o and --help. */
#include "tui/commands/overwrite.h"
#include "tui/commands/table.h"

#include <string.h>

const mt_param mt_command_common_params[] = {
    {"--json", MT_ARG_FLAG, NULL, "answer with one JSON object"},
    {0},
};

const mt_param mt_command_output_params[] = {
    {"-o", MT_ARG_PATH, "OUT", "export the result to OUT; needed in a shell", .use = MT_WRITES_MODEL},
    {"--external-data", MT_ARG_FLAG, NULL, "with -o: put the weights in OUT.data"},
    {"--verify", MT_ARG_FLAG, NULL, "with -o: write only if ONNX Runtime loads the result"},
    {"--force", MT_ARG_FLAG, NULL, "with -o: allow replacing the opened model or an input"},
    {0},
};

static const mt_param model_params[] = {
    {"MODEL", MT_ARG_PATH, .required = true},
    {0},
};

typedef struct {
    mt_session *session;
    const char *line; /* or NULL, and the words are given */
    const char *const *words;
    size_t count;
    bool in_shell;
    mt_reply *reply;
} request;

mt_command_params mt_params_of(const mt_command *command, const mt_pass *pass)
{
    const mt_param *all[] = {
        command->params,
        pass ? pass->params : NULL,
        pass ? mt_pass_common_params : NULL,
        command->changes_model ? mt_command_output_params : NULL,
        mt_command_common_params,
    };
    mt_command_params params = {0};
    for (size_t i = 0, count = 0; i < MT_COUNT(all); i++)
        if (all[i])
            params.lists[count++] = all[i];
    return params;
}

/* The pass decides what the other words mean, so it is found first. */
static const char *operand_at(const request *asked, size_t index)
{
    for (size_t i = 1; i < asked->count; i++) {
        if (strcmp(asked->words[i], "-o") == 0)
            i++;
        else if (!mt_word_is_option(asked->words[i]) && index-- == 0)
            return asked->words[i];
    }
    return NULL;
}

static bool asks_for_help(const request *asked)
{
    for (size_t i = 1; i < asked->count && strcmp(asked->words[i], "--") != 0; i++)
        if (strcmp(asked->words[i], "--help") == 0 || strcmp(asked->words[i], "-h") == 0)
            return true;
    return false;
}

/* The first word that is a pass, wherever it stands. */
static const mt_pass *any_pass(const request *asked)
{
    const mt_pass *pass = NULL;
    mt_error ignored;
    for (size_t i = 1; i < asked->count; i++)
        if (mt_pass_find(asked->words[i], &pass, &ignored) == MT_OK)
            return pass;
    return NULL;
}

static mt_status show_help(const request *asked, const mt_command *command, mt_error *err)
{
    const mt_pass *pass = command->takes_pass ? any_pass(asked) : NULL;
    const char *topic = pass ? pass->name : command->name;
    return mt_run_words(asked->session, (const char *const[]){"help", topic}, 2, asked->reply, err);
}

static mt_status parse(const request *asked, const mt_command *command, mt_call *call, mt_args *args,
                       mt_error *err)
{
    bool names_model = asked->in_shell && !command->needs_no_model && !command->takes_models;
    const char *pass_name = command->takes_pass ? operand_at(asked, names_model) : NULL;
    if (command->takes_pass && !pass_name)
        return mt_fail(err, MT_ERR_USAGE, "%s needs %sa PASS; `passes` lists them", command->name,
                       names_model ? "a MODEL and " : "");
    if (pass_name && mt_pass_find(pass_name, &call->pass, err) != MT_OK)
        return any_pass(asked) ? mt_fail(err, MT_ERR_USAGE, "the words go in this order: %s",
                                         mt_command_usage(call->arena, command, asked->in_shell))
                               : err->status;
    mt_command_params params = mt_params_of(command, call->pass);
    if (names_model) {
        memmove(params.lists + 1, params.lists, sizeof params.lists - sizeof *params.lists);
        params.lists[0] = model_params;
    }
    MT_TRY(mt_args_parse(call->arena, pass_name ? pass_name : command->name, params.lists, asked->words + 1,
                         asked->count - 1, args, err));
    if (asked->in_shell && command->changes_model && !mt_args_has(args, "-o"))
        return mt_fail(err, MT_ERR_USAGE, "%s changes the model, so in a shell it needs -o OUT%s",
                       command->name, command->takes_pass ? "; `preview` only looks" : "");
    return names_model ? mt_session_open(asked->session, mt_args_text(args, "MODEL"), err) : MT_OK;
}

/* `report` quotes what `measure` or `tune` said. */
static void keep_answer(const mt_command *command, const mt_call *call, size_t said_before)
{
    const mt_reply *reply = call->reply;
    if (mt_params_option(mt_params_of(command, NULL).lists, "--tolerance"))
        mt_session_keep_answer(call->session,
                               (mt_answer){mt_text_string(&reply->text) + said_before,
                                           command->changes_model ? call->session->setup.options.gated
                                                                  : mt_args_has(call->args, "--tolerance"),
                                           reply->negative || reply->partial});
}

static mt_status run_call(const mt_command *command, const mt_call *call, mt_error *err)
{
    mt_reply *reply = call->reply;
    const char *out = mt_args_text(call->args, "-o");
    MT_TRY(mt_check_outputs(call, err));
    size_t said_before = reply->text.length, measured_before = call->session->measurements;
    bool as_json = !reply->json && mt_args_has(call->args, "--json");
    if (as_json)
        reply->json = mt_json_root(reply);
    mt_status status = command->run(call, err);
    if (status == MT_OK && call->graph && !command->reads_no_weights && !command->needs_no_model)
        status = mt_files_intact(mt_graph_source(call->graph)->files, err);
    if (status == MT_OK &&
        (call->session->measurements != measured_before || reply->outcome == MT_DID_PROPOSE))
        keep_answer(command, call, said_before);
    if (reply->partial) /* a search that was stopped ends in its preview */
        out = NULL;
    if (status == MT_OK && reply->outcome == MT_DID_PROPOSE && (out || call->outer)) /* nobody is asked */
        reply->outcome =
            mt_session_apply(call->session, call->session->preview) ? MT_DID_APPLY : MT_DID_ANSWER;
    if (status == MT_OK && command->changes_model && out)
        status = mt_export_current(call, out, err);
    if (as_json) {
        reply->text.length = said_before;
        if (status == MT_OK || reply->partial)
            mt_say_json(reply, reply->json);
    }
    return status;
}

static mt_status dispatch(void *context, mt_error *err)
{
    request *asked = context;
    mt_arena *arena = asked->reply->text.arena = &asked->reply->arena;
    if (asked->line) {
        mt_words words;
        MT_TRY(mt_words_split(arena, asked->line, &words, err));
        asked->words = words.items;
        asked->count = words.count;
    }
    if (!asked->count)
        return MT_OK;
    const mt_command *command = NULL;
    MT_TRY(mt_command_find(asked->words[0], &command, err));
    if (asks_for_help(asked))
        return show_help(asked, command, err);
    if (command->needs_shell && !asked->in_shell)
        return mt_fail(err, MT_ERR_USAGE, "%s runs only from a shell", command->name);
    mt_args args;
    mt_call call = {.session = asked->session, .args = &args, .reply = asked->reply, .arena = arena};
    MT_TRY(parse(asked, command, &call, &args, err));
    call.graph = mt_session_graph(asked->session);
    if (!call.graph && !command->needs_no_model && !command->takes_models)
        return mt_fail(err, MT_ERR_USAGE, "%s needs a model, and none is open", command->name);
    call.outer = asked->session->call;
    asked->session->call = &call;
    size_t step = asked->session->history.current;
    mt_status status = run_call(command, &call, err);
    if (status != MT_OK && command->changes_model)
        mt_history_jump(&asked->session->history, step);
    return status;
}

static mt_status run(request asked, mt_error *err)
{
    json_t *outer = asked.reply->json;
    const mt_call *outer_call = asked.session->call;
    mt_status status = mt_guard(dispatch, &asked, err);
    asked.session->call = outer_call;
    asked.reply->json = outer;
    if (asked.reply->text.chars)
        asked.reply->text.chars[asked.reply->text.length] = '\0';
    return status;
}

mt_status mt_run_words(mt_session *session, const char *const *words, size_t count, mt_reply *reply,
                       mt_error *err)
{
    return run((request){.session = session, .words = words, .count = count, .reply = reply}, err);
}

mt_status mt_run_line(mt_session *session, const char *line, mt_reply *reply, mt_error *err)
{
    return run((request){.session = session, .line = line, .reply = reply}, err);
}

mt_status mt_run_shell(mt_session *session, const char *const *words, size_t count, mt_reply *reply,
                       mt_error *err)
{
    return run(
        (request){.session = session, .words = words, .count = count, .in_shell = true, .reply = reply}, err);
}
