/* One loop on all cores. */
#ifndef MT_BASE_PARALLEL_H
#define MT_BASE_PARALLEL_H

#include <stddef.h>

/* Runs job(context, index, worker) for each index below `count`, and returns when all are done. `worker` is
 * below mt_worker_count(), and no two jobs run with the same one at once, so it can choose an arena. The
 * calling thread works too, and reports `activity` unless that is NULL.
 *
 * Each job runs behind mt_barrier. If one runs out of memory, or the user cancels, no more are begun, and the
 * call unwinds once the other threads have stopped. */
void mt_parallel(const char *activity, size_t count,
                 void (*job)(void *context, size_t index, unsigned worker), void *context);
unsigned mt_worker_count(void);

#endif
