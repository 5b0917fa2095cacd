/* Finding ONNX Runtime's library, without running Python. */
#include "core/base/text.h"
#include "core/runtime/child.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#define LIBRARY_FILES "libonnxruntime.*dylib"
static const char *const system_names[] = {"libonnxruntime.dylib", "/opt/homebrew/lib/libonnxruntime.dylib"};
#else
#define LIBRARY_FILES "libonnxruntime.so*"
static const char *const system_names[] = {"libonnxruntime.so.1", "libonnxruntime.so"};
#endif

#define PACKAGE_FOLDER "/lib*/python3*/*-packages/onnxruntime/capi"

static const char *variable(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static void free_matches(void *matches)
{
    globfree(matches);
}

/* Adds the libraries in the folders under `root` that match the pattern `below`. */
static void add_matches(mt_arena *arena, mt_libraries *found, const char *root, const char *below)
{
    if (!root)
        return;
    mt_text pattern = {.arena = arena};
    for (const char *c = root; *c; c++)
        mt_text_printf(&pattern, "%s%c", strchr("\\*?[", *c) ? "\\" : "", *c);
    mt_text_printf(&pattern, "%s/" LIBRARY_FILES, below);

    glob_t matches = {0};
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, free_matches, &matches);
    if (glob(mt_text_string(&pattern), 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc; i++)
            MT_PUSH(arena, *found, mt_arena_strdup(arena, matches.gl_pathv[i]));
    mt_cleanup_pop(&cleanup, true);
}

static void add_python_prefix(mt_arena *arena, mt_libraries *found, const char *prefix)
{
    add_matches(arena, found, prefix, PACKAGE_FOLDER);
    add_matches(arena, found, prefix, "/local" PACKAGE_FOLDER);
    add_matches(arena, found, prefix, "/lib");
}

/* The folder above the one in PATH that holds python3, or NULL. */
static const char *python_prefix(mt_arena *arena)
{
    for (const char *rest = variable("PATH"); rest && *rest;) {
        int length = (int)strcspn(rest, ":");
        if (rest[0] == '/' && access(mt_arena_printf(arena, "%.*s/python3", length, rest), X_OK) == 0)
            return mt_arena_printf(arena, "%.*s/..", length, rest);
        rest += length + (rest[length] == ':');
    }
    return NULL;
}

static const char *program_folder(mt_arena *arena)
{
    char path[PATH_MAX];
#ifdef __APPLE__
    char link[PATH_MAX];
    uint32_t size = sizeof link;
    if (_NSGetExecutablePath(link, &size) != 0)
        return NULL;
#else
    const char *link = "/proc/self/exe";
#endif
    return realpath(link, path) ? mt_arena_strndup(arena, path, (size_t)(strrchr(path, '/') - path)) : NULL;
}

mt_libraries mt_runtime_candidates(mt_arena *arena)
{
    mt_libraries found = {0};
    const char *chosen = variable("MANTISSA_ORT");
    if (chosen) {
        add_matches(arena, &found, chosen, "");
        if (!found.count)
            MT_PUSH(arena, found, chosen);
        return found;
    }
    for (size_t i = 0; i < MT_COUNT(system_names); i++)
        MT_PUSH(arena, found, system_names[i]);
    add_python_prefix(arena, &found, variable("VIRTUAL_ENV"));
    add_python_prefix(arena, &found, variable("CONDA_PREFIX"));
    const char *prefix = python_prefix(arena);
    add_python_prefix(arena, &found, prefix);
    /* If that python3 is a shim of pyenv or asdf, any version behind it serves: the library needs no Python.
     */
    add_matches(arena, &found, prefix, "/versions/*" PACKAGE_FOLDER);
    add_matches(arena, &found, prefix, "/installs/python/*" PACKAGE_FOLDER);
    add_matches(arena, &found, variable("HOME"), "/.local" PACKAGE_FOLDER);
    add_matches(arena, &found, program_folder(arena), "/onnxruntime");
    return found;
}

/* The table of functions, or NULL. `problem` is set unless the library is merely not on the system. */
static const mt_ort_slot *open_library(mt_child *child, const char *name, char *problem, size_t size)
{
    /* A library finds those that it needs from its own folder, not from that of a link to it. */
    char resolved[PATH_MAX];
    void *library =
        dlopen(strchr(name, '/') && realpath(name, resolved) ? resolved : name, RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "OrtGetApiBase") : NULL;
    if (!symbol) {
        if (library || strchr(name, '/') || variable("MANTISSA_ORT"))
            snprintf(problem, size, " (%s)", dlerror());
        return NULL;
    }
    child->library = library;
    const mt_ort_base *(*get_base)(void);
    memcpy((void *)&get_base, (const void *)&symbol, sizeof get_base);
    const mt_ort_base *base = get_base();
    snprintf(child->report->version, sizeof child->report->version, "%s", base->GetVersionString());
    const mt_ort_slot *slots = base->GetApi(MT_ORT_API_VERSION);
    if (!slots)
        snprintf(problem, size, " (%s is version %s, which is too old)", name, child->report->version);
    return slots;
}

void mt_child_load_runtime(mt_child *child, mt_libraries candidates)
{
    char problem[512] = "";
    const mt_ort_slot *slots = NULL;
    for (size_t i = 0; i < candidates.count && !slots; i++)
        slots = open_library(child, candidates.items[i], problem, sizeof problem);
    if (!slots)
        mt_child_fail(
            child,
            "running a model needs ONNX Runtime, and %s%s. Get it with `pip install onnxruntime` in the "
            "active Python environment, or set MANTISSA_ORT to the path of libonnxruntime",
            variable("MANTISSA_ORT") ? "the one that MANTISSA_ORT names does not load"
            : problem[0]             ? "it does not load"
                                     : "it was not found",
            problem);

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type name */
#define BIND(slot, result, name, parameters) child->ort.name = (result(*) parameters)slots[slot];
    MT_ORT_FUNCTIONS(BIND)
#undef BIND
}
