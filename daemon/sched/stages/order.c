/* Which job may take its view of the store now.
 *
 * A job that writes claims its names from the moment it reads until it commits, and first waits out every
 * claim on a name that it reads or writes: so writes are serializable, in the order of reading. A job that
 * only reads waits for its own session's claims alone, and while rows are being replaced in place. Within a
 * session, jobs read in the order that they came.
 *
 * Several busy names might never be free at once. So a user's oldest writer that has waited out one name only
 * to find another taken is favoured: younger ones leave its names alone until it has claimed them. */
#include "sched/stages/order.h"

#include "sched/engine_state.h"
#include "sched/link.h"
#include "sched/stages/names.h"

static bool claimed_by_own_session(const struct entry *entry, const struct job *job)
{
    return entry->writer && job->request->session && entry->writer->request->session == job->request->session;
}

/* Looks up the job's names, and returns one that it must wait for, if there is any. */
static struct entry *find_obstacle(struct engine *engine, struct job *job)
{
    if (job->traits->lists) {
        for (struct entry *entry = job->user->store.entries; entry; entry = entry->hh.next)
            if (claimed_by_own_session(entry, job))
                return entry;
        return NULL;
    }
    bool writes = job_writes(job);
    for (struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings; binding++) {
        struct entry *source = binding->source = !binding->reads ? NULL
                                                 : binding->foreign
                                                     ? users_find_shared(engine, binding->reads)
                                                     : store_find(&job->user->store, binding->reads);
        if (source && source->writer &&
            (writes || source->blocks_readers || claimed_by_own_session(source, job)))
            return source;
        struct entry *target =
            writes && binding->writes ? store_find(&job->user->store, binding->writes) : NULL;
        if (target && target->writer)
            return target;
    }
    return NULL;
}

static hm_status claim_names(struct engine *engine, struct job *job)
{
    for (struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings; binding++) {
        if (!binding->writes)
            continue;
        if (!job->program && binding->reads && !binding->source)
            break;
        struct entry *entry;
        hm_status status = store_ensure(&job->user->store, binding->writes, &entry, job_error(job));
        if (status != HM_OK)
            return status;
        if (entry->writer == job)
            return fail(job_error(job), HM_BAD_REQUEST, "%s is given twice", binding->writes);
        binding->claim = entry;
        binding->claim->writer = job;
        expiry_drop_if_due(engine, binding->claim); /* or its terms would carry over */
    }
    return commit_check_terms(engine, job);
}

static void let_next_in_session_go(struct engine *engine, struct job *job)
{
    struct session *session = job->request->session;
    if (!session || session->held != job)
        return;
    session->held = session->queue;
    if (session->held)
        job_wait_in(&engine->order.unheld, job_stop_waiting(session->held));
}

static void end_favour(struct engine *engine, const struct job *job)
{
    if (!job || job->user->order.favoured != job)
        return;
    job->user->order.favoured = NULL;
    while (job->user->order.yielding)
        job_wait_in(&engine->order.unheld, job_stop_waiting(job->user->order.yielding));
}

static bool may_be_favoured(const struct job *job)
{
    return !job->user->order.favoured || job->user->order.favoured == job ||
           job->request->received_ns < job->user->order.favoured->request->received_ns;
}

static void favour(struct engine *engine, struct job *job)
{
    if (job->user->order.favoured != job) {
        end_favour(engine, job->user->order.favoured);
        job->user->order.favoured = job;
        job->user->order.favours++;
    }
    for (struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings; binding++) {
        const char *names[] = {binding->reads, binding->writes};
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            struct entry *entry = names[i] ? store_find(&job->user->store, names[i]) : NULL;
            if (entry)
                entry->favour = job->user->order.favours;
        }
    }
}

static bool must_yield(const struct job *job)
{
    if (may_be_favoured(job) || !job_writes(job))
        return false;
    for (struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings; binding++) {
        const struct entry *target = binding->writes ? store_find(&job->user->store, binding->writes) : NULL;
        if (target && target->favour == job->user->order.favours)
            return true;
    }
    return false;
}

static void wait_for_name(struct engine *engine, struct job *job, struct entry *entry, bool has_waited)
{
    bool writes = job_writes(job);
    job->waits_in = &entry->waiters;
    /* A reader delays nobody, and one that has already waited out another name doesn't queue afresh. */
    if (has_waited || !writes)
        DL_PREPEND(entry->waiters, job);
    else
        DL_APPEND(entry->waiters, job);
    if (has_waited && writes && may_be_favoured(job))
        favour(engine, job);
}

void order_hold_session(struct job *job)
{
    if (job->request->session)
        job->request->session->held = job;
}

enum stage stage_session(struct engine *engine, struct job *job)
{
    (void)engine;
    struct session *session = job->request->session;
    if (!session || !session->held || session->held == job)
        return STAGE_NEXT;
    job_wait_in(&session->queue, job);
    return STAGE_WAIT;
}

enum stage stage_order(struct engine *engine, struct job *job)
{
    if (job->stem && job->traits->writes && names_find_family(engine, job) != HM_OK)
        return STAGE_DONE;
    struct entry *obstacle = find_obstacle(engine, job);
    if (obstacle || must_yield(job)) {
        order_hold_session(job);
        if (obstacle)
            wait_for_name(engine, job, obstacle, job->has_waited);
        else
            job_wait_in(&job->user->order.yielding, job);
        job->has_waited = false;
        return STAGE_WAIT;
    }
    if (job->program && job->program->n_calls && !link_confirm(engine, job))
        return STAGE_PARSE;
    end_favour(engine, job);
    let_next_in_session_go(engine, job);
    if (job_writes(job))
        claim_names(engine, job);
    return STAGE_NEXT;
}

void order_leave(struct engine *engine, struct job *job)
{
    end_favour(engine, job);
    let_next_in_session_go(engine, job);
    if (!job_writes(job))
        return;
    for (struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings; binding++) {
        struct entry *entry = binding->claim;
        if (!entry)
            continue;
        entry->writer = NULL;
        if (entry->expires_ns) /* a sweep may have passed it over */
            engine->expiry.next_ns = min64(engine->expiry.next_ns, entry->expires_ns);
        if (entry->waiters && !entry->released) {
            entry->released = true;
            LL_PREPEND2(engine->order.released, entry, next_released);
        }
        entry_tidy(entry);
    }
}

/* One job at a time, since each may claim the name that the next waits for. */
bool order_resume(struct engine *engine)
{
    struct order *order = &engine->order;
    if (!order->serving && (order->serving = order->released))
        order->released = order->released->next_released;
    struct entry *entry = order->serving;
    if (!entry && !order->unheld)
        return false;
    if (!entry) {
        job_wake(engine, order->unheld, order->unheld->stage);
    } else if (entry->waiters && !entry->writer) {
        entry->waiters->has_waited = true;
        job_wake(engine, entry->waiters, STAGE_ORDER);
    } else {
        order->serving = NULL;
        entry->released = false;
        entry_tidy(entry);
    }
    return true;
}
