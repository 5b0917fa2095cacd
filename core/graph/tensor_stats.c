#include "core/graph/tensor_stats.h"

#include "core/base/parallel.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CHUNK = 1 << 20, /* the elements of one job */
    PIECE = 1 << 12, /* those made at once, where they are not stored packed */
    COUNTED_TARGETS = 4,
    POPULATE_FROM = 1 << 18, /* bytes */
};

static const char activity[] = "Scanning weights";

/* Held only to merge a job's result or to copy a few numbers, never while reading a tensor. */
static pthread_mutex_t brief_lock = PTHREAD_MUTEX_INITIALIZER;

/* What a tensor's memo holds. Most weights fill some 30 bins, so only those are kept. */
typedef struct {
    mt_range range;
    struct {
        mt_dtype target;
        mt_loss loss;
    } counted[COUNTED_TARGETS]; /* the last that needed a second read, newest first; guarded by `brief_lock`
                                 */
    unsigned first_bin, bin_count;
    uint64_t bins[];
} summary;

/* ---- Reading */

/* The zeros that a sparse tensor leaves out need no reading. */
static const mt_tensor *stored_part(const mt_tensor *tensor)
{
    return tensor->storage == MT_STORED_SPARSE && tensor->source ? tensor->source : tensor;
}

static size_t chunk_count(const mt_tensor *tensor)
{
    uint64_t count = stored_part(tensor)->count;
    return (size_t)(count / CHUNK + (count % CHUNK != 0));
}

/* One call that maps a range costs less than a fault for every few pages. It is only advice. */
static void map_ahead(const uint8_t *bytes, size_t size)
{
    if (size < POPULATE_FROM)
        return;
    size_t offset = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    void *start = (void *)(bytes - offset);
#ifdef MADV_POPULATE_READ
    if (madvise(start, size + offset, MADV_POPULATE_READ) == 0)
        return;
#endif
    (void)posix_madvise(start, size + offset, POSIX_MADV_WILLNEED);
}

typedef void (*element_sink)(void *context, mt_dtype dtype, const void *elements, size_t count);

static void read_chunk(const mt_tensor *whole, size_t chunk, element_sink sink, void *context)
{
    const mt_tensor *tensor = stored_part(whole);
    uint64_t first = (uint64_t)chunk * CHUNK;
    size_t count = tensor->count - first < CHUNK ? (size_t)(tensor->count - first) : CHUNK;
    if (tensor->storage == MT_STORED_PACKED) {
        size_t bits = mt_dtype_row(tensor->dtype)->bits;
        const uint8_t *bytes = tensor->bytes + first / 8 * bits;
        map_ahead(bytes, count / 8 * bits);
        sink(context, tensor->dtype, bytes, count);
        return;
    }
    double buffer[PIECE];
    for (size_t done = 0; done < count; done += PIECE) {
        size_t length = count - done < PIECE ? count - done : PIECE;
        sink(context, tensor->dtype, mt_tensor_view(tensor, first + done, length, buffer), length);
    }
}

static void add_stats(void *stats, mt_dtype dtype, const void *elements, size_t count)
{
    mt_stats_add(stats, dtype, elements, count);
}

static void add_range(void *range, mt_dtype dtype, const void *elements, size_t count)
{
    mt_range_add(range, dtype, elements, count);
}

static void add_omitted_zeros(mt_range *range, const mt_tensor *tensor)
{
    if (range->count >= tensor->count)
        return;
    range->zero += tensor->count - range->count;
    range->count = tensor->count;
    range->min = fmin(range->min, 0);
    range->max = fmax(range->max, 0);
}

static void finish_stats(mt_stats *stats, const mt_tensor *tensor)
{
    mt_range range = mt_stats_range(stats);
    add_omitted_zeros(&range, tensor);
    mt_stats_set_range(stats, &range);
}

/* ---- The memo */

static summary *summary_of(const mt_tensor *tensor)
{
    return tensor->memo ? atomic_load(&tensor->memo->stats) : NULL;
}

/* Without memory for it, the tensor is simply scanned again when it is next asked about. */
static void remember(const mt_tensor *tensor, const mt_stats *stats)
{
    unsigned first = 0, end = MT_HISTOGRAM_BINS;
    while (first < end && !stats->histogram[first])
        first++;
    while (first < end && !stats->histogram[end - 1])
        end--;
    summary *kept = tensor->memo ? calloc(1, sizeof *kept + (end - first) * sizeof *kept->bins) : NULL;
    if (!kept)
        return;
    kept->range = mt_stats_range(stats);
    kept->first_bin = first;
    kept->bin_count = end - first;
    memcpy(kept->bins, stats->histogram + first, kept->bin_count * sizeof *kept->bins);

    void *none = NULL;
    if (!atomic_compare_exchange_strong(&tensor->memo->stats, &none, kept))
        free(kept); /* another thread was first */
}

/* ---- Statistics */

typedef struct {
    const mt_tensor *tensor;
    size_t first_job, jobs_left;
    mt_stats *total; /* NULL where a single job does it all, and only the memo wants the result */
} scan_task;

typedef MT_LIST(scan_task) scan_tasks;

static scan_task *task_of_job(const scan_tasks *tasks, size_t job)
{
    size_t low = 0, high = tasks->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(tasks->items[middle].first_job <= job ? &low : &high) = middle;
    }
    return &tasks->items[low];
}

static void scan_job(void *context, size_t job, unsigned worker)
{
    (void)worker;
    scan_task *task = task_of_job(context, job);
    mt_stats part, *result = &part;
    mt_stats_init(&part);
    read_chunk(task->tensor, job - task->first_job, add_stats, &part);
    if (task->total) {
        pthread_mutex_lock(&brief_lock);
        mt_stats_merge(task->total, &part);
        result = --task->jobs_left ? NULL : task->total;
        pthread_mutex_unlock(&brief_lock);
    }
    if (result) {
        finish_stats(result, task->tensor);
        remember(task->tensor, result);
    }
}

bool mt_tensor_has_stats(const mt_tensor *tensor)
{
    return tensor && mt_dtype_is_float(tensor->dtype) && mt_tensor_readable(tensor);
}

mt_range mt_tensor_read_range(const mt_tensor *tensor)
{
    double block[512];
    mt_range range = mt_range_empty();
    for (uint64_t first = 0; first < tensor->count; first += MT_COUNT(block)) {
        size_t count = tensor->count - first < MT_COUNT(block) ? tensor->count - first : MT_COUNT(block);
        mt_tensor_read(tensor, first, count, MT_F64, block);
        mt_range_add(&range, MT_F64, block, count);
    }
    return range;
}

bool mt_tensor_stats_ready(const mt_tensor *tensor)
{
    return !tensor->memo || !chunk_count(tensor) || summary_of(tensor);
}

void mt_tensors_scan(const mt_tensor *const *tensors, size_t count)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    scan_tasks tasks = {0};
    size_t jobs = 0;
    for (size_t i = 0; i < count; i++) {
        if (!mt_tensor_has_stats(tensors[i]) || mt_tensor_stats_ready(tensors[i]))
            continue;
        scan_task task = {tensors[i], jobs, chunk_count(tensors[i])};
        if (task.jobs_left > 1) {
            task.total = MT_NEW(arena, mt_stats);
            mt_stats_init(task.total);
        }
        MT_PUSH(arena, tasks, task);
        jobs += task.jobs_left;
    }
    if (jobs)
        mt_parallel(activity, jobs, scan_job, &tasks);
    mt_scratch_close(&scratch);
}

void mt_scan_weights(const mt_graph *graph)
{
    mt_scratch scratch;
    mt_arena *arena = mt_scratch_open(&scratch);
    MT_LIST(const mt_tensor *) tensors = {0};
    MT_EACH_VALUE (value, graph)
        if (value->tensor && value->tensor->memo)
            MT_PUSH(arena, tensors, value->tensor);
    mt_tensors_scan(tensors.items, tensors.count);
    mt_scratch_close(&scratch);
}

/* Tensors of one chunk are the many, and they need neither threads nor progress. */
static void run_chunks(const mt_tensor *tensor, void (*job)(void *context, size_t chunk, unsigned worker),
                       void *context)
{
    size_t chunks = chunk_count(tensor);
    if (chunks == 1)
        job(context, 0, 0);
    else if (chunks)
        mt_parallel(activity, chunks, job, context);
}

void mt_tensor_stats(const mt_tensor *tensor, mt_stats *out)
{
    assert(mt_tensor_has_stats(tensor));
    mt_stats_init(out);
    const summary *kept = summary_of(tensor);
    if (kept) {
        mt_stats_set_range(out, &kept->range);
        memcpy(out->histogram + kept->first_bin, kept->bins, kept->bin_count * sizeof *kept->bins);
        return;
    }
    scan_task task = {tensor, 0, chunk_count(tensor), out};
    run_chunks(tensor, scan_job, &(scan_tasks){&task, 1, 1});
    finish_stats(out, tensor);
}

mt_range mt_tensor_range(const mt_tensor *tensor)
{
    assert(mt_tensor_has_stats(tensor));
    const summary *kept = summary_of(tensor);
    if (kept)
        return kept->range;
    if (tensor->memo || chunk_count(tensor) != 1) {
        mt_stats stats;
        mt_tensor_stats(tensor, &stats);
        return mt_stats_range(&stats);
    }
    mt_range range = mt_range_empty();
    read_chunk(tensor, 0, add_range, &range);
    add_omitted_zeros(&range, tensor);
    return range;
}

/* ---- Loss */

typedef struct {
    const mt_tensor *tensor;
    mt_dtype target;
    _Atomic uint64_t overflow, underflow;
} loss_count;

static void add_loss(void *context, mt_dtype dtype, const void *elements, size_t count)
{
    loss_count *total = context;
    mt_loss loss = {0};
    mt_loss_add(&loss, total->target, dtype, elements, count);
    total->overflow += loss.overflow;
    total->underflow += loss.underflow;
}

static void loss_job(void *context, size_t chunk, unsigned worker)
{
    (void)worker;
    read_chunk(((loss_count *)context)->tensor, chunk, add_loss, context);
}

static bool recall_loss(const summary *kept, mt_dtype target, mt_loss *out)
{
    bool found = false;
    pthread_mutex_lock(&brief_lock);
    for (size_t i = 0; i < COUNTED_TARGETS && !found; i++) {
        found = kept->counted[i].target == target;
        *out = kept->counted[i].loss;
    }
    pthread_mutex_unlock(&brief_lock);
    return found;
}

static void remember_loss(summary *kept, mt_dtype target, mt_loss loss)
{
    pthread_mutex_lock(&brief_lock);
    memmove(kept->counted + 1, kept->counted, sizeof kept->counted - sizeof *kept->counted);
    kept->counted[0].target = target;
    kept->counted[0].loss = loss;
    pthread_mutex_unlock(&brief_lock);
}

mt_loss mt_tensor_loss(const mt_tensor *tensor, mt_dtype target)
{
    assert(mt_tensor_has_stats(tensor) && mt_dtype_is_float(target));
    mt_loss loss;
    if (tensor->memo) {
        mt_stats stats;
        mt_tensor_stats(tensor, &stats);
        if (mt_stats_loss(&stats, target, &loss))
            return loss;
    }
    summary *kept = summary_of(tensor);
    if (kept && recall_loss(kept, target, &loss))
        return loss;

    loss_count total = {.tensor = tensor, .target = target};
    run_chunks(tensor, loss_job, &total);
    loss = (mt_loss){total.overflow, total.underflow};
    if (kept)
        remember_loss(kept, target, loss);
    return loss;
}

/* ---- Rounding error */

typedef struct {
    const mt_tensor *tensor;
    const mt_encoding *encodings;
    size_t count;
    double unit;
    mt_squares *sums; /* `count` for each chunk, added up in order so that threads cannot change the result */
} error_sums;

static void add_squares(void *context, mt_dtype dtype, const void *elements, size_t count)
{
    const error_sums *work = context;
    for (size_t i = 0; i < work->count; i++)
        mt_squares_add(&work->sums[i], work->encodings[i], work->unit, dtype, elements, count);
}

static void error_job(void *context, size_t chunk, unsigned worker)
{
    (void)worker;
    error_sums own = *(const error_sums *)context;
    own.sums += chunk * own.count;
    read_chunk(own.tensor, chunk, add_squares, &own);
}

void mt_tensor_rounding_errors(const mt_tensor *tensor, const mt_encoding *encodings, size_t count,
                               double *errors)
{
    error_sums work = {tensor, encodings, count, .unit = 1};
    if (tensor->dtype == MT_F64) {
        mt_range range = mt_tensor_range(tensor);
        work.unit = fmax(mt_range_peak(&range), DBL_MIN);
    }
    mt_scratch scratch;
    size_t chunks = chunk_count(tensor);
    work.sums = mt_arena_alloc(mt_scratch_open(&scratch), chunks, count * sizeof *work.sums);
    run_chunks(tensor, error_job, &work);
    for (size_t i = 0; i < count; i++) {
        mt_squares total = {0};
        for (size_t chunk = 0; chunk < chunks; chunk++) {
            total.error += work.sums[chunk * count + i].error;
            total.signal += work.sums[chunk * count + i].signal;
        }
        errors[i] = total.signal > 0 ? sqrt(total.error / total.signal) : 0;
    }
    mt_scratch_close(&scratch);
}

double mt_tensor_rounding_error(const mt_tensor *tensor, mt_dtype target, int log2_scale)
{
    double error;
    mt_tensor_rounding_errors(tensor, &(mt_encoding){target, log2_scale}, 1, &error);
    return error;
}
