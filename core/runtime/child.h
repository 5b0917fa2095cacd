/* What the files of the runtime share. All but mt_runtime_candidates is for the child process. */
#ifndef MT_RUNTIME_CHILD_H
#define MT_RUNTIME_CHILD_H

#include "core/runtime/ort_api.h"
#include "core/runtime/runtime.h"

/* In shared memory. */
typedef struct {
    _Atomic uint64_t probes_run;
    size_t stages_run;
    const mt_stage *stage; /* that began last, or NULL */
    uint32_t last_probe;
    bool seeks_provider, running, finished;
    char version[32];
    mt_error error;
} mt_child_report;

typedef struct {
    const mt_job *job;
    mt_child_report *report;
    void *library;
    mt_ort_api ort;
} mt_child;

typedef MT_LIST(const char *) mt_libraries;

/* The names to give dlopen, in the order in which to try them. */
mt_libraries mt_runtime_candidates(mt_arena *arena);

/* Fills child->ort from the first candidate that serves. */
void mt_child_load_runtime(mt_child *child, mt_libraries candidates);

void mt_child_add_operators(const mt_child *child, mt_ort_options *options);
void mt_child_add_provider(const mt_child *child, mt_ort_options *options);
void mt_child_run_job(mt_child *child);
void mt_child_load_file(mt_child *child);

/* The child holds nothing that its exit would not release, so a failure reports and exits on the spot. */
_Noreturn void mt_child_fail(const mt_child *child, const char *format, ...) MT_PRINTF(2, 3);
void mt_child_check(const mt_child *child, mt_ort_status *status);
void mt_child_check_step(const mt_child *child, mt_ort_status *status, const char *step); /* "load", "run" */
const char *mt_child_complaint(const mt_child *child, const mt_ort_status *status);
void *mt_child_alloc(const mt_child *child, size_t count, size_t size) __attribute__((returns_nonnull));

/* The sessions of a job's stages. */
typedef struct {
    const mt_child *child;
    const mt_ort_env *env;
    const mt_ort_options *options;
    mt_ort_session **by_stage, **spent; /* twins have the place of the first */
    size_t spent_count;
    size_t next;                /* the first stage that was not loaded ahead of its turn */
    size_t *ahead, ahead_count; /* those that load together */
} mt_sessions;

mt_sessions mt_sessions_open(const mt_child *child);
mt_ort_session *mt_session_of_stage(mt_sessions *all, size_t stage); /* loaded when it is first asked for */
void mt_sessions_end_stage(mt_sessions *all, size_t stage);          /* it will not run again */
void mt_sessions_end_profile(const mt_sessions *all);

/* The whole tensor as f32, on all cores. */
void mt_child_make_load(const mt_tensor *tensor, float *out);

enum { MT_ORT_MAX_RANK = 64 };

/* A runtime's tensor as one of ours, with its dimensions in `dims`. `declared` tells the types that runtimes
 * do not number alike; without it they are MT_UNKNOWN. */
mt_tensor mt_child_view(const mt_child *child, const mt_ort_value *value, mt_dtype declared,
                        int64_t dims[MT_ORT_MAX_RANK]);

/* Whether the runtime has put anything into the value, which may be NULL. */
bool mt_child_is_filled(const mt_child *child, const mt_ort_value *value);

#endif
