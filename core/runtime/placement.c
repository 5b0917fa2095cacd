#include "core/runtime/placement.h"

#include "core/graph/query.h"
#include "core/runtime/runtime.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL_EVENT "_kernel_time"
#define INSERTED_CAST "InsertedPrecisionFreeCast_"

typedef struct {
    FILE *file;
    char *line;
    json_t *event;
    json_t *seen; /* a set of names: a node has an event for each run, and for each trip of a loop */
} reader;

static void close_reader(void *resource)
{
    reader *r = resource;
    json_decref(r->event);
    json_decref(r->seen);
    free(r->line);
    fclose(r->file);
}

bool mt_name_suits_profile(const char *name)
{
    for (const char *c = name; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            return false;
    return *name;
}

static void add_event(mt_arena *arena, const reader *r, const mt_graph *graph, mt_placement *out)
{
    const char *title, *op, *provider;
    json_t *outputs = NULL;
    if (json_unpack(r->event, "{s:s, s:{s:s, s:s, s?o}}", "name", &title, "args", "op_name", &op, "provider",
                    &provider, "output_type_shape", &outputs) != 0 ||
        !strstr(title, KERNEL_EVENT) || json_object_get(r->seen, title))
        return;
    if (json_object_set_new(r->seen, title, json_null()) != 0)
        mt_unwind(MT_ERR_MEMORY);
    const char *name = mt_arena_strndup(arena, title, strlen(title) - strlen(KERNEL_EVENT));
    if (strncmp(name, INSERTED_CAST, strlen(INSERTED_CAST)) == 0) {
        MT_PUSH(arena, out->casts, name + strlen(INSERTED_CAST));
    } else if (strncmp(op, "Memcpy", 6) == 0) {
        out->copies++;
    } else if (mt_same_provider(provider, out->provider) || !mt_same_provider(provider, MT_CPU_PROVIDER)) {
        out->on_provider++;
    } else {
        mt_id_list named = mt_graph_nodes_named(arena, graph, name);
        const char *type = json_object_iter_key(json_object_iter(json_array_get(outputs, 0)));
        MT_PUSH(arena, out->fallbacks,
                (mt_placed){name, mt_arena_strdup(arena, op), named.count == 1 ? named.items[0] : MT_NONE,
                            !type || strcasestr(type, "float") || strcmp(type, "double") == 0});
    }
}

/* The profile is an array with an event on each line, and may be long. */
mt_status mt_placement_read(mt_arena *arena, const char *profile, const mt_graph *graph, const char *provider,
                            mt_placement *out, mt_error *err)
{
    *out = (mt_placement){.provider = mt_arena_strdup(arena, provider)};
    reader r = {.file = fopen(profile, "r")};
    if (!r.file)
        return mt_fail(err, MT_ERR_IO, "ONNX Runtime left no profile to say where the nodes ran: %s",
                       strerror(errno));
    mt_cleanup cleanup;
    mt_cleanup_push(&cleanup, close_reader, &r);
    r.seen = json_object();
    for (size_t room = 0; getline(&r.line, &room, r.file) > 0;) {
        json_decref(r.event);
        r.event = json_loads(r.line, JSON_DISABLE_EOF_CHECK, NULL);
        add_event(arena, &r, graph, out);
    }
    mt_cleanup_pop(&cleanup, true);
    return MT_OK;
}
