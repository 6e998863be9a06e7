#include "backend/cuda/compile/kernel_cache.h"

#include "backend/cuda/compile/kernel_disk.h"
#include "backend/cuda/compile/map_layout.h"
#include "backend/cuda/compile/nvrtc_compile.h"
#include "backend/tile/source.h"
#include "base/common.h"
#include "base/hash.h"
#include "base/log.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MAX_COMPILERS = 8, MAX_PENDING = 256 };

enum kernel_state { KERNEL_UNASKED, KERNEL_QUEUED, KERNEL_BUILDING, KERNEL_LOADED, KERNEL_FAILED };

enum kernel_kind { OF_RECIPE, OF_TILES, OF_CHAIN };

struct kernel {
    _Atomic enum kernel_state state; /* changes under the lock; once loaded, the entries need none */
    int holders;
    cudaLibrary_t library;
    cudaKernel_t entry;
    enum kernel_kind kind;
    void *key;                  /* its recipe, or else its source */
    struct kernel *prev, *next; /* in the queue, or among the spare ones */
    UT_hash_handle hh;
};

struct compiler {
    struct work work;
    struct kernel_cache *cache;
    bool busy;
};

struct kernel_cache {
    int ordinal, architecture, team_blocks;
    int64_t max_loaded, tile_bytes;
    struct kernel_disk *disk; /* may be NULL */
    struct workers *workers;
    int n_compilers;

    pthread_mutex_t lock; /* guards what follows, and is never held across slow work */
    struct compiler compilers[MAX_COMPILERS];
    struct kernel *by_key, *queue;
    struct kernel *spare; /* loaded and held by no plan; the oldest first */
    int64_t n_spare;
    struct backend_counters counters;
};

static void kernel_free(struct kernel *kernel)
{
    if (kernel->library)
        cudaLibraryUnload(kernel->library);
    free(kernel->key);
    free(kernel);
}

/* Under the lock, for a kernel with no holder that is neither queued nor being built. */
static void retire(struct kernel_cache *cache, struct kernel *kernel)
{
    if (kernel->state == KERNEL_LOADED) {
        DL_APPEND(cache->spare, kernel);
        cache->n_spare++;
    } else {
        HASH_DELETE(hh, cache->by_key, kernel);
        kernel_free(kernel);
    }
}

static void take_from_spare(struct kernel_cache *cache, struct kernel *kernel)
{
    DL_DELETE(cache->spare, kernel);
    cache->n_spare--;
}

static hm_status find_cubin(struct kernel_cache *cache, const char *source, struct blob **cubin,
                            struct error *err)
{
    hm_status status = HM_OK;
    *cubin = cache->disk ? kernel_disk_read(cache->disk, source) : NULL;
    bool from_disk = *cubin != NULL;
    int64_t started = now_ns();
    if (!from_disk)
        status = nvrtc_compile(source, cache->architecture, cubin, err);
    bool compiled = !from_disk && status == HM_OK;

    pthread_mutex_lock(&cache->lock);
    cache->counters.kernels_from_disk += from_disk;
    cache->counters.kernels_compiled += compiled;
    cache->counters.compile_us += compiled ? (now_ns() - started) / 1000 : 0;
    pthread_mutex_unlock(&cache->lock);

    if (compiled && cache->disk)
        kernel_disk_write(cache->disk, source, *cubin);
    return status;
}

/* Counts one more kernel as loaded, in place of a spare one if need be. False if plans hold them all. */
static bool claim_room(struct kernel_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    bool has_room = cache->counters.kernels_loaded < cache->max_loaded;
    struct kernel *evicted = has_room ? NULL : cache->spare;
    cache->counters.kernels_loaded += has_room;
    if (evicted) {
        take_from_spare(cache, evicted);
        HASH_DELETE(hh, cache->by_key, evicted);
    }
    pthread_mutex_unlock(&cache->lock);
    if (!evicted)
        return has_room;
    kernel_free(evicted);
    return true;
}

/* A multiprocessor must be idle to change how much shared memory it has, so all tiles ask for the most. A
 * chain leaves it to the L1 cache, which its loads pass through. */
static cudaError_t configure(const struct kernel_cache *cache, const void *function, enum kernel_kind kind)
{
    cudaError_t code = cudaSuccess;
    if (kind != OF_RECIPE && cache->team_blocks == TEAM_BLOCKS)
        code = cudaFuncSetAttribute(function, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    if (code != cudaSuccess || kind != OF_TILES)
        return code;
    code =
        cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)cache->tile_bytes);
    return code ? code
                : cudaFuncSetAttribute(function, cudaFuncAttributePreferredSharedMemoryCarveout,
                                       cudaSharedmemCarveoutMaxShared);
}

static hm_status load(const struct kernel_cache *cache, struct kernel *kernel, const struct blob *cubin,
                      struct error *err)
{
    cudaLibrary_t library;
    cudaError_t code = cudaLibraryLoadData(&library, cubin->data, NULL, NULL, 0, NULL, NULL, 0);
    bool opened = code == cudaSuccess;
    if (code == cudaSuccess)
        code = cudaLibraryGetKernel(&kernel->entry, library,
                                    kernel->kind == OF_RECIPE ? MAP_ENTRY_NAME : TILE_ENTRY_NAME);
    /* Loading is lazy: this question forces it here, or else the first launch would pay. */
    if (code == cudaSuccess)
        code = cudaFuncGetAttributes(&(struct cudaFuncAttributes){0}, kernel->entry);
    if (code == cudaSuccess)
        code = configure(cache, kernel->entry, kernel->kind);
    if (code == cudaSuccess) {
        kernel->library = library;
        return HM_OK;
    }
    if (opened)
        cudaLibraryUnload(library);
    return fail(err, HM_INTERNAL, "cannot load it: %s", cudaGetErrorString(code));
}

/* Gives the state that the kernel has reached. */
static enum kernel_state build(struct kernel_cache *cache, struct kernel *kernel)
{
    struct error err;
    struct blob *cubin = NULL;
    struct blob *generated = kernel->kind != OF_RECIPE ? NULL : codegen_source(kernel->key);
    const char *source = kernel->kind != OF_RECIPE ? kernel->key : generated ? blob_text(generated) : NULL;
    hm_status status = source ? find_cubin(cache, source, &cubin, &err) : fail_no_memory(&err);
    blob_release(generated);
    bool has_room = status == HM_OK && claim_room(cache);
    if (has_room)
        status = load(cache, kernel, cubin, &err);
    blob_release(cubin);
    if (status == HM_OK)
        return has_room ? KERNEL_LOADED : KERNEL_UNASKED;

    pthread_mutex_lock(&cache->lock);
    cache->counters.kernels_loaded -= has_room;
    pthread_mutex_unlock(&cache->lock);
    log_line(LOG_LEVEL_WARNING, "%s, for want of its kernel: %s",
             kernel->kind != OF_RECIPE ? "a program stays unfused" : "a step stays with the interpreter",
             err.message);
    return KERNEL_FAILED;
}

static void drain_queue(struct work *work)
{
    struct compiler *compiler = CONTAINER_OF(work, struct compiler, work);
    struct kernel_cache *cache = compiler->cache;
    setpriority(PRIO_PROCESS, (id_t)gettid(), COMPILER_NICENESS);
    cudaSetDevice(cache->ordinal);

    pthread_mutex_lock(&cache->lock);
    while (cache->queue) {
        struct kernel *kernel = cache->queue;
        DL_DELETE(cache->queue, kernel);
        kernel->state = KERNEL_BUILDING;
        pthread_mutex_unlock(&cache->lock);
        enum kernel_state reached = build(cache, kernel);
        pthread_mutex_lock(&cache->lock);
        kernel->state = reached;
        cache->counters.kernels_pending--;
        if (!kernel->holders)
            retire(cache, kernel);
    }
    compiler->busy = false;
    pthread_mutex_unlock(&cache->lock);
}

/* Queues the kernel, unless the queue is full or there would be no room to load it. */
static void ask_for(struct kernel_cache *cache, struct kernel *kernel)
{
    struct compiler *idle = NULL;
    struct backend_counters *counters = &cache->counters;
    pthread_mutex_lock(&cache->lock);
    if (kernel->state == KERNEL_UNASKED && counters->kernels_pending < MAX_PENDING &&
        counters->kernels_loaded - cache->n_spare < cache->max_loaded) {
        kernel->state = KERNEL_QUEUED;
        DL_APPEND(cache->queue, kernel);
        counters->kernels_pending++;
        for (int i = 0; i < cache->n_compilers && !idle; i++)
            idle = cache->compilers[i].busy ? NULL : &cache->compilers[i];
        if (idle)
            idle->busy = true;
    }
    pthread_mutex_unlock(&cache->lock);
    if (idle)
        workers_add(cache->workers, &idle->work);
}

static struct kernel *add_kernel(struct kernel_cache *cache, const void *key, size_t size,
                                 enum kernel_kind kind)
{
    struct kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return NULL;
    kernel->kind = kind;
    kernel->key = malloc(size);
    if (kernel->key) {
        memcpy(kernel->key, key, size);
        HASH_ADD_KEYPTR(hh, cache->by_key, kernel->key, size, kernel);
    }
    if (kernel->hh.tbl)
        return kernel;
    kernel_free(kernel);
    return NULL;
}

static struct kernel *acquire(struct kernel_cache *cache, const void *key, size_t size, enum kernel_kind kind)
{
    struct kernel *kernel;
    pthread_mutex_lock(&cache->lock);
    HASH_FIND(hh, cache->by_key, key, size, kernel);
    if (!kernel)
        kernel = add_kernel(cache, key, size, kind);
    if (kernel && kernel->holders++ == 0 && kernel->state == KERNEL_LOADED)
        take_from_spare(cache, kernel);
    pthread_mutex_unlock(&cache->lock);
    if (kernel)
        ask_for(cache, kernel);
    return kernel;
}

struct kernel *kernel_acquire(struct kernel_cache *cache, const struct map_recipe *recipe)
{
    return acquire(cache, recipe, recipe_bytes(recipe), OF_RECIPE);
}

struct kernel *kernel_acquire_tiles(struct kernel_cache *cache, const char *source)
{
    return acquire(cache, source, strlen(source) + 1, OF_TILES);
}

struct kernel *kernel_acquire_chain(struct kernel_cache *cache, const char *source)
{
    return acquire(cache, source, strlen(source) + 1, OF_CHAIN);
}

void kernel_release(struct kernel_cache *cache, struct kernel *kernel)
{
    pthread_mutex_lock(&cache->lock);
    if (--kernel->holders == 0 && kernel->state != KERNEL_BUILDING) {
        if (kernel->state == KERNEL_QUEUED) {
            DL_DELETE(cache->queue, kernel);
            cache->counters.kernels_pending--;
        }
        retire(cache, kernel);
    }
    pthread_mutex_unlock(&cache->lock);
}

const void *kernel_function(struct kernel_cache *cache, struct kernel *kernel)
{
    enum kernel_state state = kernel->state;
    if (state == KERNEL_UNASKED)
        ask_for(cache, kernel);
    return state == KERNEL_LOADED ? kernel->entry : NULL;
}

bool kernel_failed(const struct kernel *kernel)
{
    return kernel->state == KERNEL_FAILED;
}

hm_status kernel_cache_open(const struct gpu *gpu, const struct backend_options *options,
                            struct kernel_cache **out, struct error *err)
{
    struct kernel_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return fail_no_memory(err);
    cache->ordinal = gpu->ordinal;
    cache->architecture = gpu->architecture;
    cache->team_blocks = gpu->team_blocks;
    cache->tile_bytes = gpu->tile_bytes;
    cache->max_loaded = options->limits->max_kernels;
    cache->n_compilers = (int)min64(MAX_COMPILERS, max64(1, sysconf(_SC_NPROCESSORS_ONLN) / 2));
    for (int i = 0; i < cache->n_compilers; i++)
        cache->compilers[i] = (struct compiler){.work.run = drain_queue, .cache = cache};
    pthread_mutex_init(&cache->lock, NULL);
    cache->workers = workers_start(cache->n_compilers, "hotmat-nvrtc");
    if (options->cache_dir)
        cache->disk = kernel_disk_open(options->cache_dir, options->limits->kernel_cache,
                                       nvrtc_fingerprint(gpu->architecture));
    if (!cache->workers || (options->cache_dir && !cache->disk)) {
        kernel_cache_close(cache);
        return fail_no_memory(err);
    }
    *out = cache;
    return HM_OK;
}

void kernel_cache_close(struct kernel_cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    cache->queue = NULL;
    pthread_mutex_unlock(&cache->lock);
    workers_stop(cache->workers);

    struct kernel *kernel = cache->by_key;
    HASH_CLEAR(hh, cache->by_key);
    for (struct kernel *next; kernel; kernel = next) {
        next = kernel->hh.next;
        kernel_free(kernel);
    }
    kernel_disk_close(cache->disk);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

void kernel_cache_count(struct kernel_cache *cache, struct backend_counters *counters)
{
    pthread_mutex_lock(&cache->lock);
    *counters = cache->counters;
    pthread_mutex_unlock(&cache->lock);
}
