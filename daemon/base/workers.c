#include "base/workers.h"

#include "base/common.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <utlist.h>

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct work *queue;
    atomic_bool has_work; /* a hint, for those without the lock */
    bool stopping;
    int count;
    pthread_t threads[];
};

static void *serve(void *argument)
{
    struct workers *workers = argument;
    pthread_mutex_lock(&workers->lock);
    while (workers->queue || !workers->stopping) {
        struct work *work = workers->queue;
        if (!work) {
            pthread_cond_wait(&workers->changed, &workers->lock);
            continue;
        }
        DL_DELETE(workers->queue, work);
        atomic_store_explicit(&workers->has_work, workers->queue != NULL, memory_order_relaxed);
        pthread_mutex_unlock(&workers->lock);
        work->run(work);
        pthread_mutex_lock(&workers->lock);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

struct workers *workers_start(int count, const char *name)
{
    struct workers *workers = calloc(1, sizeof *workers + (size_t)count * sizeof(pthread_t));
    if (!workers)
        return NULL;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (workers->count < count &&
           pthread_create(&workers->threads[workers->count], NULL, serve, workers) == 0)
        pthread_setname_np(workers->threads[workers->count++], name);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (workers->count == count)
        return workers;
    workers_stop(workers);
    return NULL;
}

void workers_add(struct workers *workers, struct work *work)
{
    pthread_mutex_lock(&workers->lock);
    DL_APPEND(workers->queue, work);
    atomic_store_explicit(&workers->has_work, true, memory_order_relaxed);
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->changed);
}

void workers_linger(struct workers *workers, int64_t ns)
{
    for (int64_t end_ns = now_ns() + ns; now_ns() < end_ns;) {
        /* Waiting for the lock would be a sleep too. */
        if (atomic_load_explicit(&workers->has_work, memory_order_relaxed) &&
            pthread_mutex_trylock(&workers->lock) == 0) {
            pthread_mutex_unlock(&workers->lock);
            return;
        }
    }
}

void workers_stop(struct workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->count; i++)
        pthread_join(workers->threads[i], NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}
