/* The models under the current folder. */
#include "core/base/progress.h"
#include "tui/views/run.h"
#include "tui/views/sheet.h"
#include "tui/views/widgets.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { MOST_MODELS = 5000, MOST_FOLDERS = 50000 };

typedef struct {
    const char *path;
    uint64_t bytes;
} model_file;

typedef struct {
    mt_arena arena;
    MT_LIST(model_file) models;
    mt_sorting sorting;
} picker_state;

static picker_state *state_of(const mt_app *app)
{
    return app->states[MT_VIEW_PICKER];
}

static void release(void *state)
{
    mt_arena_free(&((picker_state *)state)->arena);
    mt_sorting_forget(&((picker_state *)state)->sorting);
}

static void close_folder(void *folder)
{
    closedir(folder);
}

/* Hidden folders, and those of installed packages, hold test models by the thousand and none of the user's.
 */
static bool is_skipped(const char *name)
{
    return name[0] == '.' || strcmp(name, "site-packages") == 0 || strcmp(name, "node_modules") == 0;
}

/* Links to models are followed; links to folders, which may loop, are not. */
static void read_folder(mt_app *app, const char *prefix, mt_words *folders)
{
    picker_state *picker = state_of(app);
    DIR *folder = opendir(*prefix ? prefix : ".");
    if (!folder)
        return;
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, close_folder, folder);
    for (const struct dirent *entry; picker->models.count < MOST_MODELS && (entry = readdir(folder));) {
        const char *name = entry->d_name, *dot = strrchr(name, '.');
        bool is_model = dot && strcasecmp(dot, ".onnx") == 0;
        if (is_skipped(name) || (!is_model && entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN))
            continue;
        const char *path = mt_arena_printf(&app->work, "%s%s", prefix, name);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
            MT_PUSH(&app->work, *folders, mt_arena_printf(&app->work, "%s/", path));
        else if (is_model && stat(path, &status) == 0 && S_ISREG(status.st_mode))
            MT_PUSH(&picker->arena, picker->models,
                    (model_file){mt_arena_strdup(&picker->arena, path), (uint64_t)status.st_size});
    }
    mt_cleanup_pop(&cleanup, true);
}

/* Breadth first, so that what a limit or Esc cuts off is the deepest. */
static mt_status look_for_models(void *context, mt_error *err)
{
    (void)err;
    mt_app *app = context;
    mt_words folders = {0};
    MT_PUSH(&app->work, folders, "");
    size_t read = 0;
    for (; read < folders.count && read < MOST_FOLDERS && state_of(app)->models.count < MOST_MODELS; read++) {
        mt_progress("Looking for models", 0, 0);
        read_folder(app, folders.items[read], &folders);
    }
    if (read == MOST_FOLDERS || state_of(app)->models.count == MOST_MODELS)
        mt_app_say(app, MT_RISKY, "The search stops at %d models or %d folders; :open takes any path.",
                   MOST_MODELS, MOST_FOLDERS);
    return MT_OK;
}

static int by_path(const void *a, const void *b)
{
    const char *left = ((const model_file *)a)->path, *right = ((const model_file *)b)->path;
    int deeper = (strchr(left, '/') != NULL) - (strchr(right, '/') != NULL);
    return deeper ? deeper : strcmp(left, right);
}

static void enter(mt_app *app)
{
    picker_state *picker = state_of(app);
    release(picker);
    *picker = (picker_state){0};
    mt_app_work(app, look_for_models, app);
    if (picker->models.count)
        qsort(picker->models.items, picker->models.count, sizeof *picker->models.items, by_path);
}

static size_t count(const mt_app *app)
{
    return state_of(app)->models.count;
}

static mt_cell cell(mt_app *app, size_t item, size_t column)
{
    const model_file *model = &state_of(app)->models.items[item];
    return column ? (mt_cell){.text = model->path} : (mt_cell){(double)model->bytes, MT_DIM};
}

static mt_sheet sheet_of(const mt_app *app)
{
    static const mt_column columns[] = {{"size", 9, mt_bytes_cell}, {"path"}, {0}};
    return (mt_sheet){columns, count(app), cell, &state_of(app)->sorting};
}

static const char *label(mt_app *app, size_t row)
{
    return mt_sheet_name(app, sheet_of(app), row);
}

static void draw(mt_app *app, mt_box box)
{
    if (!count(app)) {
        mt_draw_empty(app, box, "There is no .onnx file under this folder.", MT_DO_PROMPT,
                      "open PATH opens one elsewhere");
        return;
    }
    mt_box_title(&box, mt_arena_printf(&app->frame, "%zu model%s under this folder", count(app),
                                       mt_plural(count(app))));
    mt_sheet_draw(app, box, sheet_of(app));
}

static bool act(mt_app *app, mt_action action)
{
    size_t cursor = app->lists[MT_VIEW_PICKER].cursor;
    if ((action != MT_DO_CHOOSE && action != MT_DO_OPEN) || cursor >= count(app))
        return mt_sheet_act(app, sheet_of(app), action);
    mt_app_run(app, mt_arena_printf(&app->work, "open -- %s", mt_quote(&app->work, label(app, cursor))));
    return true;
}

const mt_view mt_picker_view = {
    .title = "Models",
    .hints = {MT_DO_CHOOSE, MT_DO_SEARCH, MT_DO_PROMPT, MT_DO_CLOSE, MT_DO_HELP},
    .state_size = sizeof(picker_state),
    .release = release,
    .draw = draw,
    .enter = enter,
    .act = act,
    .count = count,
    .label = label,
};
