/* A few threads that take blocking work off a thread that must not block. */
#ifndef BASE_WORKERS_H
#define BASE_WORKERS_H

#include <stdint.h>

struct work {
    void (*run)(struct work *work); /* may free `work` */
    struct work *prev, *next;
};

struct workers;

/* The threads block all signals. NULL if they cannot be started. */
struct workers *workers_start(int count, const char *name);
/* From any thread. Work starts in the order given. */
void workers_add(struct workers *workers, struct work *work);
/* For work to call as it ends: polls for the next for up to `ns`, which spares that the waking of a thread.
 */
void workers_linger(struct workers *workers, int64_t ns);
/* Runs what is queued, then ends the threads. Accepts NULL. */
void workers_stop(struct workers *workers);

#endif
