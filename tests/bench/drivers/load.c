#include "load.h"

#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_SAMPLES (1 << 20)
#define WARM_UP_SHARE 8

struct meter {
    int64_t started, finished, max_jobs;
    int64_t deadline_ns, latest_ns;
    float samples_us[MAX_SAMPLES]; /* the latest ones */
};

struct board {
    pthread_barrier_t barrier;
    _Atomic int64_t start_ns;
    struct meter meters[];
};

static int processes = 1;
static double seconds = 1;
static int64_t max_jobs = INT64_MAX, least_jobs = 1;

bool load_option(int option, const char *value)
{
    switch (option) {
    case 'p': processes = (int)strtol(value, NULL, 10); return true;
    case 's': seconds = strtod(value, NULL); return true;
    case 'n': max_jobs = strtoll(value, NULL, 10); return true;
    case 'l': least_jobs = strtoll(value, NULL, 10); return true;
    default: return false;
    }
}

int64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

bool meter_continues(struct meter *meter)
{
    if (meter->started >= least_jobs &&
        (meter->started >= meter->max_jobs || meter->latest_ns >= meter->deadline_ns))
        return false;
    meter->started++;
    return true;
}

void meter_record(struct meter *meter, int64_t started_ns)
{
    meter->latest_ns = clock_ns();
    meter->samples_us[meter->finished++ % MAX_SAMPLES] = (float)(meter->latest_ns - started_ns) / 1000;
}

static void run_round(const struct worker *worker, struct meter *meter, int64_t start_ns, int share)
{
    meter->started = meter->finished = 0;
    meter->max_jobs = max_jobs / share;
    meter->deadline_ns = start_ns + (int64_t)(seconds * 1e9) / share;
    worker->run(meter);
}

static void work(const struct worker *worker, struct board *board, int process)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* or one's failure would leave the others at a barrier */
    worker->open();
    pthread_barrier_wait(&board->barrier);
    run_round(worker, &board->meters[process], clock_ns(), WARM_UP_SHARE);
    pthread_barrier_wait(&board->barrier);
    int64_t unset = 0;
    atomic_compare_exchange_strong(&board->start_ns, &unset, clock_ns());
    run_round(worker, &board->meters[process], board->start_ns, 1);
    pthread_barrier_wait(&board->barrier);
    worker->close(process);
}

static int compare_floats(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

static void print_summary(const struct board *board)
{
    int64_t jobs = 0, end_ns = 0, n = 0;
    for (int i = 0; i < processes; i++) {
        jobs += board->meters[i].finished;
        end_ns = board->meters[i].latest_ns > end_ns ? board->meters[i].latest_ns : end_ns;
    }
    float *samples = malloc((jobs + 1) * sizeof *samples);
    if (!samples)
        err(1, "malloc");
    for (const struct meter *meter = board->meters; meter < board->meters + processes; meter++) {
        int64_t count = meter->finished < MAX_SAMPLES ? meter->finished : MAX_SAMPLES;
        memcpy(samples + n, meter->samples_us, count * sizeof *samples);
        n += count;
    }
    qsort(samples, n, sizeof *samples, compare_floats);
    float median = (samples[(n - 1) / 2] + samples[n / 2]) / 2; /* as the peers take it: n may be 2 */
    printf("{\"jobs_per_s\": %.3f, \"median_us\": %.2f, \"p99_us\": %.2f, \"worst_us\": %.2f}\n",
           (double)jobs * 1e9 / (double)(end_ns - board->start_ns), median, samples[n * 99 / 100],
           samples[n - 1]);
    free(samples);
}

int load_run(const struct worker *worker)
{
    struct board *board = mmap(NULL, sizeof *board + processes * sizeof(struct meter), PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (board == MAP_FAILED)
        err(1, "mmap");
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    if (pthread_barrier_init(&board->barrier, &shared, processes) != 0)
        errx(2, "-p needs a positive number");
    for (int i = 0; i < processes; i++) {
        pid_t child = fork();
        if (child < 0)
            err(1, "fork");
        if (child == 0) {
            work(worker, board, i);
            _exit(0);
        }
    }
    for (int status; wait(&status) > 0;) {
        if (status != 0)
            errx(1, "a process failed, with the wait status %d", status);
    }
    print_summary(board);
    return 0;
}
