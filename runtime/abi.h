// All that generated code knows of the runtime. This is a C header, and no exception crosses it.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using, readability-identifier-naming)

/// One run of a module. Generated code only passes it on.
struct weft_run;

/// What a module exports. `buffers` has the inputs and then the outputs, and `arena` has room for
/// all else. It gives 0, or 1 if a call has failed.
typedef int32_t weft_entry(struct weft_run* run, void* const* buffers, void* arena);

/// A kernel that does its tasks from `begin` up to `end`.
typedef void weft_kernel(void* const* buffers, int64_t begin, int64_t end);

/// One trip of a loop, with memory that no other thread uses meanwhile.
typedef void weft_trip(void* const* buffers, void* arena, int64_t trip);

// NOLINTEND(modernize-use-using, readability-identifier-naming)

/// Does the module's call number `index`, such as a matrix product. `buffers` has the operands and
/// then the results. Gives 0, or 1 after leaving the error in `run`.
int32_t weft_host_call(struct weft_run* run, int64_t index, void* const* buffers);
/// Shares the tasks out among the device's threads.
void weft_parallel_for(weft_kernel* kernel, void* const* buffers, int64_t tasks);
/// Has each thread take the next trip whenever it is free. Gives 0, or 1 after leaving the error in
/// `run` if there is no memory for their arenas.
int32_t weft_parallel_trips(struct weft_run* run, weft_trip* body, void* const* buffers,
                            int64_t trips, int64_t arena_bytes);
/// Runs `loop` as one task, and has the threads stand by for its calls of `weft_parallel_for`.
void weft_keep_team(weft_kernel* loop, void* const* buffers);
/// Copies between buffers that are either disjoint or the same.
void weft_copy(void* target, const void* source, int64_t bytes);

#ifdef __cplusplus
}
#endif
