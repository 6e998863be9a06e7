#include "sched/plan_cache.h"

#include "base/common.h"
#include "base/list.h"
#include "sched/cost.h"
#include "sched/engine.h"
#include "store/memory.h"

struct name_entry {
    bool guarded;      /* some plan of this program has depended on its value, so keys hold that value */
    bool is_open;      /* some plan has only edited it, so *open* keys leave out its length */
    int64_t rows, nnz; /* while the key is open */
    UT_hash_handle hh;
};

/* Followed by the arguments, and then by the guarded scalars. */
struct plan_key {
    const struct cached_program *program;
    int32_t tf32, deterministic;
    struct sequel sequel;
    int64_t max_length; /* of the bucket of a padded plan, whose arguments have a VARYING_SIZE */
};

/* In an open key, these stand for a first size. */
enum { ANY_SMALL_LENGTH = VARYING_SIZE - 1, ANY_LARGE_LENGTH = VARYING_SIZE - 2 };

/* Bounds on the work for each job that has no exact plan, and for each that has none at all. */
enum { MAX_PATTERNS = 4, MAX_PLANS_COMPARED = 64 };
/* Scratch need not grow with the length, so it is measured at several. */
enum { LENGTHS_MEASURED = 16 };

/* A longer text would take the engine more than about 0.1 ms to parse. */
#define LONGEST_TEXT_PARSED_IN_PLACE (16 * KIB)

static void forget_parse(struct cached_program *program)
{
    HASH_CLEAR(hh, program->entries_by_name);
    program_free(program->parsed);
    free(program->entries);
    free(program->scalars);
    free(program->key);
    free(program->calls);
    free(program->recent_links);
    program->calls = NULL;
    program->recent_links = NULL;
    program->n_calls = 0;
    program->parsed = NULL;
    program->entries = NULL;
    program->scalars = NULL;
    program->key = NULL;
}

static bool index_calls(struct cached_program *program)
{
    int room = 0;
    for (int i = 0; i < program->n_names; i++) {
        if (!program->names[i].is_called)
            continue;
        if (!MAKE_ROOM(program->calls, room, program->n_calls + 1))
            return false;
        program->calls[program->n_calls++].name = i;
    }
    return !program->n_calls || program->parent ||
           (program->recent_links = calloc(RECENT_LINKS, sizeof(struct cached_program *)));
}

static bool index_names(struct cached_program *program)
{
    size_t n = (size_t)(program->n_names = program_names(program->parsed, &program->names));
    program->key_size = sizeof(struct plan_key) + n * (sizeof(struct argument) + sizeof(union slot));
    program->key = calloc(1, program->key_size);
    program->entries = calloc(n + 1, sizeof *program->entries);
    program->scalars = calloc(n + 1, sizeof *program->scalars);
    if (!program->key || !program->entries || !program->scalars)
        return false;
    program->key->program = program;
    program->sequel = &program->key->sequel;
    program->arguments = (struct argument *)(program->key + 1);
    for (size_t i = 0; i < n; i++) {
        const char *name = program->names[i].text;
        program->writes |= program->names[i].is_stored;
        if (program->names[i].scope != NAME_OF_JOB)
            continue;
        HASH_ADD_KEYPTR(hh, program->entries_by_name, name, strlen(name), &program->entries[i]);
        if (!program->entries[i].hh.tbl)
            return false;
    }
    return index_calls(program);
}

void plan_cache_add_footprint(struct plan_cache *cache, struct cached_program *program, int64_t bytes)
{
    program->footprint += bytes;
    cache->footprint += bytes;
}

hm_status plan_cache_adopt_parse(struct plan_cache *cache, struct cached_program *program,
                                 struct program *parsed, struct error *err)
{
    if (program->parsed) {
        program_free(parsed);
        return HM_OK;
    }
    program->parsed = parsed;
    if (!index_names(program)) {
        forget_parse(program);
        return fail_no_memory(err);
    }
    plan_cache_add_footprint(cache, program, 2 * (int64_t)program->key_size + program_footprint(parsed));
    return HM_OK;
}

/* NULL if memory is short. */
static struct cached_program *find_or_add(struct plan_cache *cache, struct cached_program *parent,
                                          const char *text, size_t size)
{
    struct cached_program **table = parent ? &parent->links : &cache->programs, *program;
    HASH_FIND(hh, *table, text, size, program);
    if (program) {
        program->references++;
        return program;
    }
    if (!(program = calloc(1, sizeof *program + size)))
        return NULL;
    memcpy(program->text, text, size);
    HASH_ADD_KEYPTR(hh, *table, program->text, size, program);
    if (!program->hh.tbl) {
        free(program);
        return NULL;
    }
    program->references = 1;
    program->root = parent ? parent->root : program;
    program->source = (struct program_source){program->text, .size = size};
    if ((program->parent = parent)) {
        parent->references++;
        program->source =
            (struct program_source){parent->source.text, program->text, parent->source.size, size, false};
    }
    plan_cache_add_footprint(cache, program, (int64_t)(sizeof *program + size));
    return program;
}

/* A new program is parsed at once if that is quick. Otherwise its first job has it parsed. */
static hm_status open_program(struct plan_cache *cache, struct cached_program *parent, const char *text,
                              size_t size, struct cached_program **out, struct error *err)
{
    struct cached_program *program = find_or_add(cache, parent, text, size);
    if (!program)
        return fail_no_memory(err);
    struct program_source source = program->source;
    source.limit_effort = true;
    hm_status status = HM_OK;
    if (!program->parsed && program->references == 1 &&
        source.size + source.library_size <= LONGEST_TEXT_PARSED_IN_PLACE) {
        struct program *parsed;
        struct error why;
        status = program_parse(&source, cache->limits, &parsed, &why);
        if (status == HM_OK)
            status = plan_cache_adopt_parse(cache, program, parsed, err);
        else if (status == HM_TOO_LARGE)
            status = HM_OK;
        else
            *err = why;
    }
    if (status == HM_OK)
        *out = program;
    else
        cached_program_release(cache, program);
    return status;
}

hm_status plan_cache_open(struct plan_cache *cache, const char *text, size_t size,
                          struct cached_program **out, struct error *err)
{
    hm_status status = program_check_size(size, cache->limits, err);
    return status == HM_OK ? open_program(cache, NULL, text, size, out, err) : status;
}

hm_status plan_cache_link(struct plan_cache *cache, struct cached_program *parent, const struct blob *library,
                          struct cached_program **out, struct error *err)
{
    return open_program(cache, parent, library->data, library->size, out, err);
}

void cached_program_release(struct plan_cache *cache, struct cached_program *program)
{
    if (--program->references > 0)
        return;
    struct cached_program *parent = program->parent, **table = parent ? &parent->links : &cache->programs;
    HASH_DEL(*table, program);
    for (int i = 0; parent && i < RECENT_LINKS; i++)
        if (program->root->recent_links[i] == program)
            program->root->recent_links[i] = NULL;
    cache->footprint -= program->footprint;
    forget_parse(program);
    free(program->patterns);
    free(program->precedent);
    free(program);
    if (parent)
        cached_program_release(cache, parent);
}

/* What a text's parse will take is not known until then, so it is allowed for. */
int64_t cached_program_bytes(const struct cached_program *program)
{
    enum { PARSE_BYTES_PER_BYTE = 64, MOST_PARSE_BYTES = 2 * MIB };
    return program->footprint +
           (program->parsed ? 0
                            : min64(PARSE_BYTES_PER_BYTE * (int64_t)program->source.size, MOST_PARSE_BYTES));
}

int cached_program_name_index(const struct cached_program *program, const char *name)
{
    struct name_entry *entry;
    HASH_FIND_STR(program->entries_by_name, name, entry);
    return entry ? (int)(entry - program->entries) + 1 : 0;
}

static void put_guarded_scalars_in_key(struct cached_program *program)
{
    union slot *guarded = (union slot *)(program->arguments + program->n_names);
    for (int i = 0; i < program->n_names; i++)
        guarded[i].i64 = program->entries[i].guarded ? program->scalars[i].i64 : 0;
}

static void cached_plan_free(struct plan_cache *cache, struct cached_plan *cached)
{
    if (cached->prepared)
        cache->backend->forget(cache->backend, cached->prepared);
    plan_free(cached->plan);
    free(cached->blank_slots);
    free(cached->own_slots);
    free(cached->private_slots);
    free(cached);
}

static void evict(struct plan_cache *cache, struct cached_plan *cached)
{
    HASH_DEL(cache->plans, cached); /* NOLINT(clang-analyzer-*): uthash */
    DL_DELETE(cache->by_age, cached);
    cache->footprint -= cached->footprint;
    if (cached->program->latest == cached)
        cached->program->latest = NULL;
    if (cached->program->precedents_plan == cached)
        cached->program->precedents_plan = NULL;
    for (int bucket = 0; bucket < N_BUCKETS; bucket++)
        if (cached->program->latest_padded[bucket] == cached)
            cached->program->latest_padded[bucket] = NULL;
    DL_DELETE2(cached->program->plans, cached, newer, older);
    cached_program_release(cache, cached->program);
    cached_plan_free(cache, cached);
}

/* Plans keep their kernels loaded, so the limit on kernels bounds them too. */
static void shrink(struct plan_cache *cache, int64_t bytes)
{
    struct cached_plan *cached, *next;
    DL_FOREACH_SAFE(cache->by_age, cached, next) {
        if (cache->footprint <= bytes && HASH_COUNT(cache->plans) <= cache->limits->max_kernels)
            break;
        if (!cached->references && !cached->listed)
            evict(cache, cached);
    }
}

void plan_cache_clear(struct plan_cache *cache)
{
    if (cache->by_age)
        shrink(cache, -1);
}

/* Gives the work of one job with the blank slots, and raises `scratch` to what that job needs. */
static double measure_steps(struct backend *backend, struct cached_plan *cached, int64_t *scratch)
{
    const struct plan *plan = cached->plan;
    struct run run = {.plan = plan,
                      .prepared = cached->prepared,
                      .sections = {0, 1},
                      .n_jobs = 1,
                      .slots = cached->blank_slots};
    double work = 0;
    cached->straight = true;
    for (run.first = 0, run.end = 1; run.first < plan->n_steps; run.first++, run.end++) {
        if (step_is_control(&plan->steps[run.first])) {
            cached->straight = false;
            cached->grows |= plan->steps[run.first].kind == STEP_RESIZE;
            continue;
        }
        double own = step_work(backend, plan, &plan->steps[run.first], cached->blank_slots);
        run.n_sections = step_sections(&plan->steps[run.first], own, backend->host_is_device);
        cached->straight &= plan->steps[run.first].kind != STEP_LIBRARY;
        cached->has_sections |= run.n_sections > 1;
        *scratch = max64(*scratch, backend->scratch_bytes(backend, &run));
        work += own;
    }
    return work;
}

/* Works out, once, what the scheduler asks of a plan for every job. */
static void measure(struct backend *backend, struct cached_plan *cached)
{
    const struct plan *plan = cached->plan;
    for (int w = 0; w < plan->n_slots; w++) {
        const struct slot_source *slot = &plan->slots[w];
        if (slot->kind != SLOT_CONSTANT && slot->kind != SLOT_ARENA)
            cached->own_slots[cached->n_own_slots++] = w;
        if (slot->kind == SLOT_COUNT)
            cached->n_lessons = (int)max64(cached->n_lessons, slot->name);
        if (slot->kind == SLOT_CONSTANT)
            cached->blank_slots[w] = slot->value;
        else if (slot->kind == SLOT_BUFFER)
            cached->buffer_charge += memory_charge(
                slot->count == NO_SLOT ? size_at_length(plan, slot->bytes, plan->max_length) : 0);
    }

    int64_t scratch = 0;
    double work = 0;
    for (int i = plan->length_unit ? LENGTHS_MEASURED - 1 : 0; i >= 0; i--) {
        if (plan->length_unit)
            cached->blank_slots[plan->length_slot].i64 =
                plan->max_length - (plan->max_length - plan->min_length) * i / (LENGTHS_MEASURED - 1);
        work = measure_steps(backend, cached, &scratch);
    }
    cached->working_charge =
        (plan->arena_bytes ? memory_charge(plan->arena_bytes) : 0) + (scratch ? memory_charge(scratch) : 0);
    cached->work = work + work_of_launches(1, backend->host_is_device); /* about the engine's own time */
    cached->launch_work = work_of_launches(plan->n_steps, backend->host_is_device);
    cached->light = cached->straight && work_is_light(work) &&
                    cached->launch_work <= (double)work_of_a_slice(backend->host_is_device) / 4;
    /* A batch may take other kernels than a lone job, and so round differently. */
    if (!cached->straight || plan->deterministic) {
        cached->max_batch = 1;
    } else if (cached->light) {
        cached->max_batch = batch_limit(work);
    } else {
        struct shared_pass pass = shared_pass_of(backend, plan, work + cached->launch_work);
        cached->max_batch = cached->has_sections ? 1 : pass.max_batch;
        cached->shared_slot = pass.slot;
    }
}

/* Puts it first. */
static bool add_pattern(struct plan_cache *cache, struct cached_program *program,
                        const struct varying_axes *axes)
{
    if (!program->patterns) {
        if (!(program->patterns = calloc(MAX_PATTERNS, sizeof *axes)))
            return false;
        plan_cache_add_footprint(cache, program, MAX_PATTERNS * sizeof *axes);
    }
    int replaced = 0;
    while (replaced < program->n_patterns && replaced < MAX_PATTERNS - 1 &&
           memcmp(&program->patterns[replaced], axes, sizeof *axes) != 0)
        replaced++;
    program->n_patterns += replaced == program->n_patterns;
    memmove(program->patterns + 1, program->patterns, (size_t)replaced * sizeof *axes);
    program->patterns[0] = *axes;
    return true;
}

static struct argument *arguments_in(const void *key)
{
    return (struct argument *)((const struct plan_key *)key + 1);
}

/* From an exact plan's key to a padded one's, or back. */
static void set_key_length(struct plan_key *key, const struct varying_axes *axes, int64_t size,
                           int64_t max_length)
{
    set_length(arguments_in(key), axes, size);
    key->max_length = max_length;
}

static bool is_open(const struct cached_program *program, int name)
{
    const struct argument *argument = &program->arguments[name];
    return program->entries[name].is_open && argument->is_stored && argument->form.rank &&
           form_values(&argument->form);
}

static void open_key(struct cached_program *program)
{
    for (int name = 0; name < program->n_names; name++) {
        struct form *form = &program->arguments[name].form;
        program->entries[name].rows = form->shape[0];
        program->entries[name].nnz = form->nnz;
        if (is_open(program, name)) {
            form->shape[0] = is_large_enough_to_edit(form) ? ANY_LARGE_LENGTH : ANY_SMALL_LENGTH;
            form->nnz = 0;
        }
    }
}

static void close_key(struct cached_program *program)
{
    for (int name = 0; name < program->n_names; name++) {
        program->arguments[name].form.shape[0] = program->entries[name].rows;
        program->arguments[name].form.nnz = program->entries[name].nnz;
    }
}

static bool fits_any_length_of(const struct plan *plan, int name)
{
    for (int i = 0; i < plan->n_stores; i++)
        if (plan->stores[i].fits_any_base && plan->stores[i].base == name)
            return true;
    return false;
}

/* Opens the names that the plan only edits. False if an open key leaves out more than the plan allows. */
static bool takes_open_key(struct cached_program *program, const struct plan *plan)
{
    for (int i = 0; i < plan->n_stores; i++)
        if (plan->stores[i].fits_any_base)
            program->has_open_names = program->entries[plan->stores[i].base].is_open = true;
    for (int name = 0; program->has_open_names && name < program->n_names; name++)
        if (is_open(program, name) && !fits_any_length_of(plan, name))
            return false;
    return program->has_open_names;
}

/* Whether a plan is for the program's present arguments, but for stored matrices that had fewer rows. */
static bool is_outgrown(const struct cached_program *program, const struct cached_plan *cached)
{
    if (memcmp(cached->key, program->key, sizeof(struct plan_key)) != 0)
        return false;
    bool has_grown = false;
    for (int name = 0; name < program->n_names; name++) {
        struct argument then = arguments_in(cached->key)[name];
        const struct form *now = &program->arguments[name].form;
        if (then.is_stored && then.form.shape[0] >= 0 && then.form.shape[0] < now->shape[0]) {
            then.form.shape[0] = now->shape[0];
            then.form.nnz = now->nnz;
            has_grown = true;
        }
        if (memcmp(&then, &program->arguments[name], sizeof then) != 0)
            return false;
    }
    return has_grown;
}

/* Or the readers of a matrix that grows would push every other plan out. Another user may still want these,
 * so they are only made the first to go. */
static void demote_outgrown(struct plan_cache *cache, const struct cached_program *program)
{
    struct cached_plan *cached = program->plans;
    for (int i = 0; cached && i < MAX_PLANS_COMPARED; i++, cached = cached->older) {
        if (is_outgrown(program, cached)) {
            DL_DELETE(cache->by_age, cached);
            DL_PREPEND(cache->by_age, cached);
            return;
        }
    }
}

hm_status plan_cache_add(struct plan_cache *cache, struct cached_program *program, struct plan *plan,
                         const struct varying_axes *axes, struct cached_plan **out, struct error *err)
{
    struct cached_plan *cached = calloc(1, sizeof *cached + program->key_size);
    if (!cached) {
        plan_free(plan);
        return fail_no_memory(err);
    }
    cached->plan = plan;
    hm_status status = cache->backend->prepare(cache->backend, plan, &cached->prepared, err);
    if (status != HM_OK)
        goto failed;

    for (int g = 0; g < cached->plan->n_guards; g++)
        program->entries[cached->plan->guards[g].name].guarded = true;
    put_guarded_scalars_in_key(program);
    bool has_open_key = !plan->length_unit && takes_open_key(program, plan);
    if (has_open_key)
        open_key(program);
    memcpy(cached->key, program->key, program->key_size);
    if (has_open_key)
        close_key(program);
    if (plan->length_unit)
        set_key_length((struct plan_key *)cached->key, axes, VARYING_SIZE,
                       bucket_max_length(length_bucket(plan->max_length)));
    size_t slots_size = ((size_t)cached->plan->n_slots + 1) * sizeof(union slot);
    if ((cached->blank_slots = calloc(1, slots_size)) &&
        (cached->own_slots = calloc((size_t)plan->n_slots + 1, sizeof(int))) &&
        (!plan->length_unit || add_pattern(cache, program, axes)))
        HASH_ADD_KEYPTR(hh, cache->plans, cached->key, program->key_size, cached);
    if (!cached->blank_slots || !cached->own_slots || !cached->hh.tbl) {
        status = fail_no_memory(err);
        goto failed;
    }

    measure(cache->backend, cached);
    cached->program = program;
    program->references++;
    cached->footprint = (int64_t)(sizeof *cached + program->key_size + slots_size) + cached->plan->footprint;
    cache->footprint += cached->footprint;
    demote_outgrown(cache, program);
    shrink(cache, cache->limits->plan_cache);
    DL_APPEND(cache->by_age, cached);
    DL_PREPEND2(program->plans, cached, newer, older);
    cached->number = ++cache->built;
    program->precedents_plan = NULL; /* a padded plan takes over from an exact one */
    cached->references = 1;
    *out = cached;
    return HM_OK;

failed:
    cached_plan_free(cache, cached);
    return status;
}

/* `latest` is the likeliest, which spares hashing the key. */
static struct cached_plan *find_by_key(struct plan_cache *cache, struct cached_program *program,
                                       struct cached_plan **latest)
{
    struct cached_plan *cached = *latest;
    if (!cached || memcmp(cached->key, program->key, program->key_size) != 0)
        HASH_FIND(hh, cache->plans, program->key, program->key_size, cached);
    return cached ? *latest = cached : NULL;
}

static struct cached_plan *find_padded(struct plan_cache *cache, struct cached_program *program,
                                       int64_t *length)
{
    struct cached_plan *cached = NULL;
    for (int i = 0; i < program->n_patterns && !cached; i++) {
        const struct varying_axes *axes = &program->patterns[i];
        if (!length_is_shared(*length = common_length(program->arguments, axes)))
            continue;
        int bucket = length_bucket(*length);
        set_key_length(program->key, axes, VARYING_SIZE, bucket_max_length(bucket));
        cached = find_by_key(cache, program, &program->latest_padded[bucket]);
        set_key_length(program->key, axes, *length, 0);
    }
    return cached;
}

struct cached_plan *plan_cache_find(struct plan_cache *cache, struct cached_program *program, bool tf32,
                                    bool deterministic, int64_t *length)
{
    program->key->tf32 = tf32;
    program->key->deterministic = deterministic;
    put_guarded_scalars_in_key(program);
    /* A padded plan comes first, so that all the lengths of a bucket can share a batch. */
    struct cached_plan *cached = length && !deterministic ? find_padded(cache, program, length) : NULL;
    if (!cached && program->has_open_names) {
        open_key(program);
        cached = find_by_key(cache, program, &program->latest);
        close_key(program);
    }
    if (!cached && !(cached = find_by_key(cache, program, &program->latest)))
        return NULL;
    return plan_admits(cached->plan, program->scalars) ? plan_cache_reuse(cache, cached) : NULL;
}

struct cached_plan *plan_cache_reuse(struct plan_cache *cache, struct cached_plan *cached)
{
    cache->reused++;
    if (cached->next) {
        DL_DELETE(cache->by_age, cached);
        DL_APPEND(cache->by_age, cached);
    }
    cached->references++;
    return cached;
}

static bool differs_by_length(const struct cached_program *program, const struct cached_plan *cached,
                              struct varying_axes *axes)
{
    int n = program->n_names;
    const struct argument *earlier = arguments_in(cached->key);
    return memcmp(cached->key, program->key, offsetof(struct plan_key, max_length)) == 0 &&
           memcmp(earlier + n, program->arguments + n, (size_t)n * sizeof(union slot)) == 0 &&
           find_varying_axes(program->arguments, earlier, n, axes);
}

enum padding_advice plan_cache_advise(const struct cached_program *program, struct varying_axes *axes)
{
    /* Other sizes can mean other kernels, so a padded plan may round differently from an exact one. */
    if (program->key->deterministic)
        return PADDING_UNWANTED;
    enum padding_advice advice = PADDING_UNWANTED;
    const struct cached_plan *cached = program->plans;
    for (int i = 0; cached && i < MAX_PLANS_COMPARED; i++, cached = cached->older) {
        struct varying_axes found;
        if (!differs_by_length(program, cached, &found))
            continue;
        if (cached->padding_failed && length_bucket(common_length(arguments_in(cached->key), &found)) ==
                                          length_bucket(common_length(program->arguments, &found)))
            return PADDING_FAILED;
        if (advice == PADDING_UNWANTED)
            *axes = found;
        advice = PADDING_WANTED;
    }
    return advice;
}
