#include "plan/plan.h"

#include <inttypes.h>
#include <stdlib.h>

const char *step_kind_name(enum step_kind kind)
{
    static const char *const names[] = {
        [STEP_MAP] = "map",         [STEP_REDUCE] = "reduce",      [STEP_GEMM] = "gemm",
        [STEP_SPMM] = "spmm",       [STEP_ROWS] = "rows",          [STEP_COLUMN_COUNTS] = "tally",
        [STEP_SCALE] = "scale",     [STEP_SCAN] = "scan",          [STEP_SORT] = "sort",
        [STEP_RESIZE] = "resize",   [STEP_LOOP] = "loop",          [STEP_SPGEMM] = "spgemm",
        [STEP_LIBRARY] = "library", [STEP_ATTENTION] = "attention"};
    return names[kind];
}

struct error fault_at_length(const struct error *fault, int64_t length)
{
    struct error error = *fault;
    char *rest = (char *)fault->message;
    error.message[0] = '\0';
    for (char *mark; (mark = strchr(rest, LENGTH_MARK));) {
        error_append(&error, "%.*s", (int)(mark - rest), rest);
        error_append(&error, "%" PRIu64, (uint64_t)strtoull(mark + 1, &rest, 10) * (uint64_t)length);
    }
    error_append(&error, "%s", rest);
    return error;
}

struct error plan_fault(const struct plan *plan, int64_t fault, int64_t length)
{
    return plan->length_unit ? fault_at_length(&plan->faults[fault - 1], length) : plan->faults[fault - 1];
}
