/* The kernel cache with the real compiler and disk. The definitions below take the place of the CUDA
 * runtime's, so no GPU is needed. */
#include "backend/cuda/compile/kernel_cache.h"
#include "codegen/sketch.h"

#include <stdlib.h>
#include <unistd.h>

static atomic_int libraries;
static atomic_bool loading_fails, compilers_wait;

cudaError_t cudaSetDevice(int device)
{
    (void)device;
    while (compilers_wait)
        usleep(1000);
    return cudaSuccess;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code, enum cudaJitOption *jit_options,
                                void **jit_values, unsigned n_jit, enum cudaLibraryOption *options,
                                void **values, unsigned n_options)
{
    (void)code, (void)jit_options, (void)jit_values, (void)n_jit, (void)options, (void)values,
        (void)n_options;
    libraries++;
    *library = (cudaLibrary_t)&libraries;
    return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name)
{
    (void)library;
    *kernel = (cudaKernel_t)name;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *function)
{
    (void)attributes, (void)function;
    return loading_fails ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library)
{
    (void)library;
    libraries--;
    return cudaSuccess;
}

static struct kernel_cache *open_cache(const char *folder, int max_kernels)
{
    struct limits limits = {.max_kernels = max_kernels, .kernel_cache = GIB};
    struct backend_options options = {.cache_dir = folder, .limits = &limits};
    struct kernel_cache *cache;
    struct error err;
    ck_assert_int_eq(kernel_cache_open(&(struct gpu){.architecture = 90}, &options, &cache, &err), HM_OK);
    return cache;
}

static void close_cache(struct kernel_cache *cache)
{
    kernel_cache_close(cache);
    ck_assert_int_eq(libraries, 0);
}

static struct kernel *acquire(struct kernel_cache *cache, enum opcode op)
{
    struct sketch sketch;
    sketch_unary(&sketch, op, 5, 8);
    struct map_recipe *recipe = recipe_of(&sketch.map);
    struct kernel *kernel = kernel_acquire(cache, recipe);
    free(recipe);
    ck_assert_ptr_nonnull(kernel);
    return kernel;
}

static void assert_settles_at(struct kernel_cache *cache, int compiled, int from_disk, int loaded)
{
    struct backend_counters counters;
    for (kernel_cache_count(cache, &counters); counters.kernels_pending; kernel_cache_count(cache, &counters))
        usleep(1000);
    ck_assert_int_eq(counters.kernels_compiled, compiled);
    ck_assert_int_eq(counters.kernels_from_disk, from_disk);
    ck_assert_int_eq(counters.kernels_loaded, loaded);
    ck_assert_int_eq(libraries, loaded);
}

TEST(a_kernel_is_compiled_once_even_across_restarts)
{
    char *folder = folder_new();
    for (int start = 0; start < 2; start++) {
        struct kernel_cache *cache = open_cache(folder, 8);
        struct kernel *kernel = acquire(cache, OP_negative);
        ck_assert_ptr_eq(acquire(cache, OP_negative), kernel);
        assert_settles_at(cache, !start, start, 1);
        ck_assert_str_eq(kernel_function(cache, kernel), MAP_ENTRY_NAME);
        kernel_release(cache, kernel);
        kernel_release(cache, kernel);
        ck_assert_ptr_nonnull(kernel_function(cache, acquire(cache, OP_negative)));
        assert_settles_at(cache, !start, start, 1);
        close_cache(cache);
    }
    folder_remove(folder);
}

TEST(a_held_kernel_is_never_unloaded_and_a_released_one_makes_room)
{
    struct kernel_cache *cache = open_cache(NULL, 1);
    struct kernel *first = acquire(cache, OP_negative);
    assert_settles_at(cache, 1, 0, 1);
    struct kernel *second = acquire(cache, OP_abs);
    assert_settles_at(cache, 1, 0, 1);
    ck_assert_ptr_nonnull(kernel_function(cache, first));
    ck_assert_ptr_null(kernel_function(cache, second));

    kernel_release(cache, first);
    ck_assert_ptr_null(kernel_function(cache, second));
    assert_settles_at(cache, 2, 0, 1);
    ck_assert_ptr_nonnull(kernel_function(cache, second));
    close_cache(cache);
}

TEST(what_no_plan_wants_leaves_the_queue)
{
    struct kernel_cache *cache = open_cache(NULL, 8);
    compilers_wait = true;
    struct kernel *kernel = acquire(cache, OP_negative);
    struct backend_counters counters;
    kernel_cache_count(cache, &counters);
    ck_assert_int_eq(counters.kernels_pending, 1);
    kernel_release(cache, kernel);
    compilers_wait = false;
    assert_settles_at(cache, 0, 0, 0);
    close_cache(cache);
}

TEST(a_kernel_that_cannot_load_is_not_tried_again)
{
    struct kernel_cache *cache = open_cache(NULL, 8);
    loading_fails = true;
    struct kernel *kernel = acquire(cache, OP_negative);
    assert_settles_at(cache, 1, 0, 0);
    loading_fails = false;
    ck_assert(kernel_failed(kernel));
    ck_assert_ptr_null(kernel_function(cache, kernel));
    assert_settles_at(cache, 1, 0, 0);
    close_cache(cache);
}
