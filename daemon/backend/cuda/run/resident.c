#include "backend/cuda/run/resident.h"

#include "kernels/common/overlap.h"

#include <stdlib.h>
#include <utlist.h>

#define WHAT "running fused steps"
#define EACH_TEAM(team, resident, set)                                                                       \
    for (struct team *team = first_in(resident, set); team;                                                  \
         team = first_in(resident, (set) & -2u << (team - (resident)->teams)))

enum { N_TEAMS = 16, TEAM_WORKSPACE = 256 * 1024 };
/* With so many other teams busy, fences and flags are in each other's way. */
enum { CROWD = 3 };
/* A team that has been idle for this long makes way for another plan's. Sooner, two plans would take turns.
 */
enum { SPARE_AFTER_NS = 200000 };

struct team {
    struct team_mail *mail;
    cudaStream_t stream;
    char *workspace;
    struct fused *fused; /* whose kernel it runs, or NULL */
    uint32_t assignment;
    int blocks; /* between those two, or one load takes both, and waits for every store before it */
    uint32_t stamp;
    struct task *task;
    int64_t used_ns;
};

struct resident {
    struct team teams[N_TEAMS];
    unsigned present, busy; /* a bit for each team */
    int most_blocks, present_blocks;
    struct task *waiting; /* for a team of their own plan; the oldest first */
    int64_t lasts_ns, next_query_ns, now_ns;
};

static struct team *first_in(struct resident *resident, unsigned set)
{
    return set ? &resident->teams[__builtin_ctz(set)] : NULL;
}

static unsigned bit_of(const struct resident *resident, const struct team *team)
{
    return 1u << (team - resident->teams);
}

hm_status resident_open(const struct gpu *gpu, const struct limits *limits, struct resident **out,
                        struct error *err)
{
    struct resident *resident = *out = calloc(1, sizeof *resident);
    if (!resident)
        return fail_no_memory(err);
    /* The rest is left to kernels that need a whole multiprocessor. */
    resident->most_blocks = gpu->multiprocessors * 3 / 4;
    resident->lasts_ns = stay_awake_ns(limits);
    struct team *first = resident->teams;
    int lowest, highest;
    if (check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), WHAT, err) ||
        check_cuda(cudaHostAlloc((void **)&first->mail, N_TEAMS * sizeof *first->mail, cudaHostAllocMapped),
                   WHAT, err) ||
        check_cuda(cudaMalloc((void **)&first->workspace, (size_t)N_TEAMS * TEAM_WORKSPACE), WHAT, err))
        return err->status;
    memset(first->mail, 0, N_TEAMS * sizeof *first->mail);
    for (struct team *team = first; team < first + N_TEAMS; team++) {
        team->mail = first->mail + (team - first);
        team->workspace = first->workspace + (team - first) * TEAM_WORKSPACE;
        if (check_cuda(cudaStreamCreateWithPriority(&team->stream, cudaStreamNonBlocking, highest), WHAT,
                       err))
            return err->status;
    }
    return HM_OK;
}

void resident_close(struct resident *resident)
{
    if (!resident)
        return;
    for (struct team *team = resident->teams; team < resident->teams + N_TEAMS && team->stream; team++)
        cudaStreamDestroy(team->stream);
    cudaFreeHost(resident->teams->mail);
    cudaFree(resident->teams->workspace);
    free(resident);
}

/* What there is for a plan's job. */
struct vacancies {
    unsigned idle, spare; /* teams: its own, and others' */
    int own, formable;
};

static struct vacancies vacancies_for(struct resident *resident, const struct fused *fused)
{
    struct vacancies found = {.idle = fused->teams & ~resident->busy,
                              .own = __builtin_popcount(fused->teams)};
    int blocks = resident->most_blocks - resident->present_blocks;
    EACH_TEAM(team, resident, resident->present & ~resident->busy & ~fused->teams) {
        if (resident->now_ns - team->used_ns >= SPARE_AFTER_NS) {
            found.spare |= bit_of(resident, team);
            blocks += team->blocks;
        }
    }
    found.formable =
        (int)min64(N_TEAMS - __builtin_popcount(resident->present & ~found.spare),
                   blocks >> __builtin_ctz((unsigned)fused->fusion.tilings[ALONE]->target.blocks));
    return found;
}

/* None beside heavy work, whose kernels are cut to fit every multiprocessor. */
static bool may_reside(const struct cuda_backend *cuda, const struct prepared *prepared)
{
    if (cuda->busy_streams & cuda->heavy_streams || !fused_is_loaded(prepared->fused, ALONE))
        return false;
    const struct tiling *tiling = prepared->fused->fusion.tilings[ALONE];
    return tiling->target.is_team &&
           tiling->scratch_bytes <= max64(prepared->plan->arena_bytes, TEAM_WORKSPACE);
}

/* A job may wait behind two others, which takes about as long as a launch. */
static int room_in(const struct vacancies *found, const struct fused *fused)
{
    return __builtin_popcount(found->idle) + found->formable + 2 * found->own - fused->n_waiting;
}

int resident_room(const struct cuda_backend *cuda, const struct prepared *prepared)
{
    if (!may_reside(cuda, prepared))
        return 0;
    struct vacancies found = vacancies_for(cuda->resident, prepared->fused);
    return room_in(&found, prepared->fused);
}

/* The last parts first, since the team watches the first ones. */
static void stamp_mail(struct team *team, int n_parts)
{
    uint64_t marks = (uint64_t)team->stamp << 32 | team->assignment;
    for (struct team_part *parts = team->mail->parts; n_parts--;)
        __atomic_store_n(&parts[n_parts].marks, marks, __ATOMIC_RELEASE);
}

static void dismiss(struct resident *resident, struct team *team)
{
    team->assignment++;
    stamp_mail(team, 1);
    team->fused->teams &= ~bit_of(resident, team);
    team->fused = NULL;
    resident->present &= ~bit_of(resident, team);
    resident->present_blocks -= team->blocks;
}

void resident_dismiss(struct resident *resident, const struct fused *fused)
{
    EACH_TEAM(team, resident, resident->present & ~resident->busy)
        if (!fused || team->fused == fused)
            dismiss(resident, team);
}

static cudaError_t launch(struct team *team, bool has_job)
{
    team->assignment++;
    stamp_mail(team, team->fused->program->n_entries);
    struct team_arguments arguments = {
        .mail = team->mail, .assignment = team->assignment, .taken = team->stamp - has_job};
    return launch_overlapping(team->fused->functions[ALONE][0], (dim3){(unsigned)team->blocks, 1, 1},
                              TILE_THREADS, &arguments,
                              (size_t)team->fused->fusion.tilings[ALONE]->shared_bytes, team->stream, 0);
}

/* If so, gives the stamp of the last job that it took. */
static bool has_ended(const struct team *team, uint32_t *taken)
{
    uint64_t ended = __atomic_load_n(&team->mail->ended, __ATOMIC_ACQUIRE);
    *taken = (uint32_t)ended;
    return ended >> 32 == team->assignment;
}

static struct team *form_team(struct resident *resident, struct fused *fused, unsigned spare)
{
    int blocks = fused->fusion.tilings[ALONE]->target.blocks;
    for (; resident->present_blocks + blocks > resident->most_blocks ||
           __builtin_popcount(resident->present) == N_TEAMS;
         spare &= spare - 1)
        dismiss(resident, first_in(resident, spare));
    struct team *team = first_in(resident, ~resident->present);
    team->fused = fused;
    fused->teams |= bit_of(resident, team);
    team->blocks = blocks;
    resident->present |= bit_of(resident, team);
    resident->present_blocks += blocks;
    return team;
}

static cudaError_t start_job(struct resident *resident, struct team *team, struct task *task, bool is_new)
{
    const struct tile_program *program = team->fused->program;
    bool fits = team->fused->fusion.tilings[ALONE]->scratch_bytes <= TEAM_WORKSPACE;
    unsigned long long row[TEAM_ENTRIES];
    tile_row_fill(program, task->run.slots, fits ? team->workspace : task->run.arena, row);
    for (int e = 0; e < program->n_entries; e++)
        team->mail->parts[e].entry = row[e];
    /* Never 0, which ends a team. */
    team->stamp =
        (team->stamp / 2 % (UINT32_MAX / 2) + 1) * 2 + (__builtin_popcount(resident->busy) >= CROWD);
    team->task = task;
    resident->busy |= bit_of(resident, team);
    uint32_t taken;
    if (is_new || has_ended(team, &taken))
        return launch(team, true);
    stamp_mail(team, program->n_entries);
    return cudaSuccess;
}

static struct task *next_waiting(struct resident *resident, struct fused *fused)
{
    if (!fused->n_waiting)
        return NULL;
    struct task **link = &resident->waiting;
    while (fused_of(&(*link)->run) != fused)
        link = &(*link)->next;
    struct task *task = *link;
    *link = task->next;
    fused->n_waiting--;
    return task;
}

static void end_job(struct cuda_backend *cuda, struct team *team, cudaError_t code)
{
    struct resident *resident = cuda->resident;
    team->used_ns = resident->now_ns;
    for (;;) {
        resident->busy &= ~bit_of(resident, team);
        if (code != cudaSuccess)
            check_cuda(code, WHAT, &team->task->error);
        finished_add(cuda, team->task);
        struct task *next = next_waiting(resident, team->fused);
        if (!next)
            break;
        if ((code = start_job(resident, team, next, code != cudaSuccess)) == cudaSuccess)
            return;
    }
    if (code != cudaSuccess || cuda->busy_streams & cuda->heavy_streams)
        dismiss(resident, team);
}

bool resident_submit(struct cuda_backend *cuda, struct task *task)
{
    struct resident *resident = cuda->resident;
    const struct run *run = &task->run;
    struct fused *fused = fused_of(run);
    if (run->n_jobs > 1 || run->step_us || !run_is_whole(run) || !may_reside(cuda, run->prepared) ||
        !tile_slots_are_aligned(fused->program, run->slots, 1))
        return false;
    struct vacancies found = vacancies_for(resident, fused);
    if (room_in(&found, fused) <= 0)
        return false;
    if (!found.idle && !found.formable) {
        LL_APPEND(resident->waiting, task);
        fused->n_waiting++;
        return true;
    }
    /* Always the first, so that teams beyond the need go unused. */
    struct team *team = found.idle ? first_in(resident, found.idle) : form_team(resident, fused, found.spare);
    cudaError_t code = start_job(resident, team, task, !found.idle);
    if (code != cudaSuccess)
        end_job(cuda, team, code);
    return true;
}

static bool has_answered(const struct team *team)
{
    uint32_t difference = 0;
    for (int block = team->stamp % 2 ? 1 : team->blocks; block--;)
        difference |= __atomic_load_n(&team->mail->done[block], __ATOMIC_ACQUIRE) ^ team->stamp;
    return !difference;
}

/* cudaErrorNotReady while the job is under way. A team may have ended just before it came. */
static cudaError_t follow_job(struct team *team, bool should_query)
{
    uint32_t taken;
    if (has_answered(team))
        return cudaSuccess;
    cudaError_t code = has_ended(team, &taken) && taken != team->stamp ? launch(team, true)
                       : should_query                                  ? cudaStreamQuery(team->stream)
                                                                       : cudaSuccess;
    return code == cudaSuccess ? cudaErrorNotReady : code;
}

void resident_poll(struct cuda_backend *cuda, int64_t now_ns)
{
    struct resident *resident = cuda->resident;
    /* A failed device fails every stream, so one will tell. */
    bool should_query = now_ns && now_ns >= resident->next_query_ns && resident->busy;
    resident->now_ns = max64(resident->now_ns, now_ns);
    if (should_query)
        resident->next_query_ns = now_ns + QUERY_EVERY_NS;
    EACH_TEAM(team, resident, resident->busy) {
        cudaError_t code = follow_job(team, should_query);
        should_query = code != cudaSuccess && code != cudaErrorNotReady;
        if (code != cudaErrorNotReady)
            end_job(cuda, team, code);
    }
}

void resident_renew(struct resident *resident, int64_t now_ns)
{
    resident->now_ns = now_ns;
    EACH_TEAM(team, resident, resident->present & ~resident->busy) {
        uint32_t taken;
        if (has_ended(team, &taken) &&
            (now_ns - team->used_ns >= resident->lasts_ns || launch(team, false) != cudaSuccess))
            dismiss(resident, team);
    }
}
