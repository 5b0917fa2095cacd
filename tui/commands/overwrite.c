#include "tui/commands/overwrite.h"

#include "core/onnx/onnx.h"

#include <dirent.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { SAMPLE_DEPTH = 2 }; /* a folder of test_data_set folders */

static bool ends_in_any(const char *name, const char *const *endings)
{
    size_t length = strlen(name);
    for (; *endings; endings++)
        if (length >= strlen(*endings) && strcasecmp(name + length - strlen(*endings), *endings) == 0)
            return true;
    return false;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void close_folder(void *folder)
{
    closedir(folder);
}

/* Other files in the folder are free: with `--inputs .` the last run's result lies there too. */
static bool holds_sample(mt_arena *arena, const char *path, const struct stat *wanted, unsigned depth)
{
    static const char *const endings[] = {".npz", ".npy", ".pb", NULL};
    DIR *folder = depth ? opendir(path) : NULL;
    if (!folder)
        return false;
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, close_folder, folder);
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));) {
        const char *inner = mt_arena_printf(arena, "%s/%s", path, entry->d_name);
        struct stat status;
        if (ends_in_any(inner, endings))
            found = stat(inner, &status) == 0 && same_file(&status, wanted);
        else if (entry->d_name[0] != '.')
            found = holds_sample(arena, inner, wanted, depth - 1);
    }
    mt_cleanup_pop(&cleanup, true);
    return found;
}

/* The caller releases it. NULL if the file is no model. */
static const mt_graph *model_at(const char *path)
{
    const mt_graph *graph = NULL;
    mt_error ignored;
    return mt_rethrow(mt_onnx_open(path, &graph, &ignored)) == MT_OK ? graph : NULL;
}

static bool has_weights_in(const char *path, const struct stat *wanted)
{
    const mt_graph *graph = model_at(path);
    bool found = false;
    for (const mt_file *file = graph ? mt_graph_source(graph)->files : NULL; file; file = file->next)
        found |= same_file(&file->status, wanted);
    mt_graph_release(graph);
    return found;
}

static bool leads_to(mt_arena *arena, const char *path, const struct stat *wanted)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return fstat(STDIN_FILENO, &status) == 0 && same_file(&status, wanted);
    if (stat(path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        return holds_sample(arena, path, wanted, SAMPLE_DEPTH);
    return same_file(&status, wanted) || (S_ISREG(status.st_mode) && has_weights_in(path, wanted));
}

static bool any_leads_to(mt_arena *arena, mt_words paths, const struct stat *wanted)
{
    for (size_t i = 0; i < paths.count; i++)
        if (leads_to(arena, paths.items[i], wanted))
            return true;
    return false;
}

static bool is_input(const mt_arg *arg)
{
    return arg->param->kind == MT_ARG_PATH && arg->param->use == MT_READS;
}

static bool is_read(const mt_call *call, const struct stat *file)
{
    for (const mt_call *each = call; each; each = each->outer)
        for (size_t i = 0; i < each->args->count; i++) {
            const mt_arg *arg = &each->args->items[i];
            if (is_input(arg) && strcmp(arg->param->name, "MODEL") != 0 &&
                leads_to(call->arena, arg->text, file))
                return true;
        }
    const mt_session *session = call->session;
    return any_leads_to(call->arena, session->used, file) &&
           !any_leads_to(call->arena, session->exports, file);
}

static bool is_model(const char *path)
{
    static const char *const endings[] = {".onnx", ".onnx.data", ".onnx_data", NULL};
    if (ends_in_any(path, endings))
        return true;
    const mt_graph *graph = model_at(path);
    bool opens = graph != NULL;
    mt_graph_release(graph);
    return opens;
}

mt_status mt_may_write(const mt_call *call, const char *path, mt_path_use use, mt_error *err)
{
    struct stat file;
    if (mt_args_has(call->args, "--force") || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return MT_OK;
    const char *what = NULL;
    if (use == MT_WRITES && call->graph && mt_files_include(mt_graph_source(call->graph)->files, path))
        what = "the opened model or a file that it reads";
    else if (is_read(call, &file))
        what = "a sample, a reference or a script that is in use";
    else if (use == MT_WRITES && file.st_size && is_model(path))
        what = "a model";
    return what ? mt_fail(err, MT_ERR_USAGE, "%s is %s; add --force to replace it", path, what) : MT_OK;
}

mt_status mt_check_outputs(const mt_call *call, mt_error *err)
{
    for (size_t i = 0; i < call->args->count; i++) {
        const mt_arg *arg = &call->args->items[i];
        if (arg->param->use == MT_WRITES_MODEL)
            MT_TRY(mt_export_check(call, arg->text, err));
        else if (arg->param->use == MT_WRITES && strcmp(arg->text, "-") != 0)
            MT_TRY(mt_may_write(call, arg->text, MT_WRITES, err));
        else if (is_input(arg) && mt_word_is_option(arg->param->name))
            mt_session_note(call->session, &call->session->used, arg->text);
    }
    return MT_OK;
}
