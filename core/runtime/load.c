#include "core/runtime/load.h"

#include "core/runtime/child.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void mt_child_load_file(mt_child *child)
{
    const mt_ort_api *ort = &child->ort;
    mt_ort_env *env;
    mt_ort_options *options;
    mt_ort_session *session;
    mt_child_check(child, ort->CreateEnv(MT_ORT_LOG_FATAL, "mantissa", &env));
    mt_child_check(child, ort->DisableTelemetryEvents(env));
    mt_child_check(child, ort->CreateSessionOptions(&options));
    mt_child_check_step(child, ort->CreateSession(env, child->job->file, options, &session), "load");
}

static void remove_folder(void *path)
{
    DIR *folder = opendir(path);
    if (folder) {
        for (const struct dirent *entry; (entry = readdir(folder));)
            unlinkat(dirfd(folder), entry->d_name, 0);
        closedir(folder);
    }
    rmdir(path);
}

mt_status mt_export_for_runtime(mt_arena *arena, const mt_graph *graph, mt_export_options options,
                                const char **path, mt_error *err)
{
    const char *root = getenv("TMPDIR");
    root = root && *root ? root : "/tmp";
    char *folder = mt_arena_printf(arena, "%s/mantissa-XXXXXX", root);
    if (!mkdtemp(folder))
        return mt_fail(err, MT_ERR_IO, "cannot make a folder in %s to load the model from: %s; set TMPDIR",
                       root, strerror(errno));
    mt_arena_own(arena, remove_folder, folder);
    *path = mt_arena_printf(arena, "%s/model.onnx", folder);
    mt_export_result written;
    return mt_onnx_export(graph, *path, options, &written, err);
}

void mt_drop_file_name(mt_arena *arena, char *message, const char *path)
{
    const char *phrase = mt_arena_printf(arena, "Load model from %s failed:", path);
    char *at = strstr(message, phrase);
    if (at)
        memmove(at, at + strlen(phrase), strlen(at + strlen(phrase)) + 1);
}

static mt_status load_file(mt_arena *arena, const char *path, mt_load_outcome *out, mt_error *err)
{
    mt_job_outcome ended;
    mt_job job = {.file = path, .activity = "Loading the model in ONNX Runtime"};
    mt_status status = mt_job_run(&job, &ended, &out->refusal);
    memcpy(out->version, ended.version, sizeof out->version);
    out->loads = status == MT_OK;
    if (out->loads)
        return MT_OK;
    mt_drop_file_name(arena, out->refusal.message, path);
    if (status == MT_ERR_RUNTIME && *ended.version && !ended.lacked_memory)
        return MT_OK;
    *err = out->refusal;
    return status;
}

static mt_status try_load(mt_arena *arena, const mt_graph *graph, mt_export_options options,
                          mt_load_outcome *out, mt_error *err)
{
    const char *path;
    MT_TRY(mt_export_for_runtime(arena, graph, options, &path, err));
    return load_file(arena, path, out, err);
}

mt_status mt_runtime_try_load(const mt_graph *graph, mt_export_options options, mt_load_outcome *out,
                              mt_error *err)
{
    *out = (mt_load_outcome){0};
    mt_scratch scratch;
    mt_status status = try_load(mt_scratch_open(&scratch), graph, options, out, err);
    mt_scratch_close(&scratch);
    return status;
}
