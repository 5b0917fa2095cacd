/* Running a model in ONNX Runtime. The library is loaded in a child process and never in ours, so that its
 * crash, or a cancel in the middle of a kernel, ends the child alone. The child is a fork: it reads the
 * mapped weights in place, and what it has to tell goes into shared memory.
 *
 * Three operators of the domain MT_RUNTIME_DOMAIN, each with an integer attribute `id`, call back into our
 * code:
 *
 *     y = Probe(x)      `probe` makes y from x if that is f32. Any other tensor passes unchanged, and `probe`
 *                       sees one of floats: in f64 if it is that, and otherwise as a copy in f32
 *     w = Load(after)   the tensor loads[id] as f32. Its optional input only says how late it may run
 *     y = Sum(exact, x, w, bias, axes)
 *                       does sums[id] (core/sums/sum.h), which says what the inputs are, and is
 *                       then the Probe of the result */
#ifndef MT_RUNTIME_RUNTIME_H
#define MT_RUNTIME_RUNTIME_H

#include "core/runtime/arrays.h"
#include "core/sums/sum.h"

#define MT_RUNTIME_DOMAIN "mantissa"
#define MT_PROBE_OP "Probe"
#define MT_LOAD_OP "Load"
#define MT_SUM_OP "Sum"
#define MT_CPU_PROVIDER "cpu"

bool mt_node_is_probe(const mt_node *node); /* or a Sum */

/* "webgpu", "WebGPU" and "WebGpuExecutionProvider" name the same. */
bool mt_same_provider(const char *a, const char *b);

typedef struct {
    mt_value_id input;
    const mt_tensor *numbers; /* read as f32 */
} mt_swap;

/* A run from the start of a stage to the outputs, on the values that the stages before it left. */
typedef struct {
    size_t stage, id;
    MT_LIST(mt_swap) swaps;
} mt_branch;

/* These run in the child, one at a time. They must not use an arena or unwind. A tensor lasts for the call.
 */
typedef struct {
    void (*begin_run)(void *context, size_t run); /* its index in the job's `samples` */
    /* `out` is NULL for f64, and may be the bytes of `in`. */
    void (*probe)(void *context, uint32_t id, const mt_tensor *in, float *out);
    /* Once for each tensor of real numbers in the output: a sequence or a map may hold several, and an output
     * that the runtime leaves unfilled holds none. */
    void (*output)(void *context, size_t index, const mt_tensor *tensor);
    void *context;
    void (*begin_branch)(void *context, const mt_branch *branch); /* NULL as the run itself goes on */
    /* Unless it is NULL: for each tensor of real numbers that a stage gives. */
    void (*handed_on)(void *context, mt_value_id value, const mt_tensor *tensor);
} mt_run_hooks;

typedef struct {
    mt_value_id value;
    uint32_t load;
} mt_stage_load;

/* A stretch of the main graph, as a model of its own. */
typedef struct {
    mt_string model;
    const char *path; /* or the file that holds it */
    uint32_t part;    /* unless 0, it runs on the job's provider, with the runtime's default options */
    mt_id_list inputs, outputs;
    MT_LIST(const mt_tensor *) constants; /* further inputs, in f32 */
    MT_LIST(const char *) ports; /* its model's names for the inputs, the constants and the outputs */
    size_t twin;                 /* the first stage with that model, whose session serves this too */
    bool has_later_twin;
    mt_string names;  /* if it is anonymous (anonymous.h): the real ones by number, each with its NUL */
    mt_id_list ids;   /* and the real `id` of each of our operators */
    mt_id_list spent; /* the values that nothing needs after it */
    MT_LIST(mt_stage_load) loads; /* the inputs that stand for its Load nodes, where runs go abreast */
    size_t loaded_elements;
    /* Only in a job `with_digests` (digest.h). Stages with one digest list these and their outputs alike. */
    mt_id_list probes;
    uint64_t digest; /* of all that it and those before it compute, but for what the hooks do */
} mt_stage;

/* What a stage that does not run would have handed on. */
typedef struct {
    mt_value_id value;
    const mt_tensor *const *by_run;
} mt_given;

/* State: what an output holds after one step replaces an input of the next, unless it is empty. */
typedef struct {
    size_t output, input; /* among the job's outputs, and among a sample's arrays */
    bool once;            /* only after the first step */
} mt_feedback;

typedef MT_LIST(mt_feedback) mt_feedbacks;

typedef struct {
    MT_LIST(mt_stage) stages;
    size_t value_limit;
    mt_id_list inputs;  /* the values of `weights`, then those of a sample */
    mt_id_list outputs; /* the main graph's, in order */
    const mt_dtype *output_dtypes;
    uint32_t *first_stages; /* by value of the main graph: the first that makes or reads it, plus 1 */

    mt_arrays weights; /* inputs that are the same in every run */
    const mt_tensor *const *loads;
    size_t load_count;
    mt_sum *sums;       /* in shared memory, since each tells what it saw */
    mt_samples samples; /* a run for each; there is at least one, and all have the same names */
    bool abreast; /* several runs go through each stage in turn, with a `begin_run` each time. They have no
                   * steps, branches or provider */
    size_t steps; /* so many samples in a row are the steps of one sequence; 0 is as 1 */
    mt_feedbacks feedback;
    MT_LIST(mt_branch) branches; /* by rising stage. If there are any, only they give outputs */
    size_t stage_nodes;          /* how many a stage should have, or 0 */
    bool with_digests;
    size_t first_stage;      /* at which every run begins; with steps or branches, 0 */
    MT_LIST(mt_given) given; /* all that is needed of the stages before that */
    mt_id_list only;         /* the sequences to run, rising; all of them if empty */
    double seconds;          /* after which the job is stopped, or 0 */
    mt_run_hooks hooks;
    const char *activity; /* for mt_progress */
    size_t probe_count;   /* in the model, to tell how far a run has come */

    const char *provider;  /* an execution provider's name, or NULL */
    const uint32_t *parts; /* by node of the main graph, or NULL: a stage ends where this changes */
    const char *profile;   /* a file for the profile of a lone stage's first two runs, or NULL */

    const char *file; /* if set, the job is only to load this model with default options (load.h) */
} mt_job;

/* Fills the fields above `weights`, once the weights, the loads, the samples and any parts are set. The main
 * graph is in running order. The job keeps nothing of it but the weights. */
mt_status mt_job_set_model(mt_arena *arena, mt_job *job, const mt_graph *graph, mt_error *err);

/* The same for `graph` whole, as the file at `path` holds it, on the job's provider. */
void mt_job_set_file(mt_arena *arena, mt_job *job, const mt_graph *graph, const char *path);

/* A `stage_nodes` for runs that begin in the middle of a model of so many nodes. */
size_t mt_fine_stage_nodes(size_t nodes);

size_t mt_job_run_count(const mt_job *job);

typedef struct {
    char version[32]; /* of ONNX Runtime */
    bool crashed;     /* a signal ended the child */
    bool was_running; /* it ended while the model ran, and not while that or the runtime was loading */
    bool lacked_memory, lacked_time;
    bool lacked_provider; /* the runtime does not have it, or it does not start */
    uint32_t part;        /* of the stage that began last */
    uint32_t last_probe;  /* the id of the last one that ran; 0 if none did, or a stage did not load */
    size_t stages_run;    /* over all runs */
} mt_job_outcome;

/* Fills *outcome even when it fails. A cancel unwinds, after the child has been killed. */
mt_status mt_job_run(const mt_job *job, mt_job_outcome *outcome, mt_error *err);

/* Zeroed memory that a child's writes show in, until `arena` is freed. Pages cost nothing until touched. */
void *mt_shared_alloc(mt_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));

#endif
