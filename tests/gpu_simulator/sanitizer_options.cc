// AddressSanitizer's settings for these tests.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): it sets the names.

/// One test expects the signal of a read through a device pointer.
extern "C" const char* __asan_default_options() { return "handle_segv=0"; }

/// OpenMP's runtime loses its state in a forked process.
extern "C" const char* __lsan_default_suppressions() { return "leak:libomp.so"; }

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
