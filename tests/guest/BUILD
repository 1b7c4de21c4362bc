load("//tools:rules.bzl", "weft_test")

[weft_test(
    name = name,
    srcs = [name + ".cc"],
    gpus = gpus,
) for name, gpus in {
    "floats_test": 1,
    "fork_test": 0,
    "machine_test": 0,
    "stack_test": 0,
}.items()]

weft_test(
    name = "process_test",
    srcs = [
        "process_test.cc",
        "//tests/hardening:memory.h",
    ],
)

# The precompiled headers were made without OpenMP.
cc_test(
    name = "openmp_test",
    srcs = ["openmp_test.cc"],
    copts = [
        "-O0",
        "-fopenmp",
    ],
    env = {"WEFT_BACKEND": "cpu"},
    deps = [
        "//:weft",
        "@env//:gtest",
        "@env//:openmp",
    ],
)

[sh_test(
    name = "openmp_test_with_" + variable,
    srcs = ["openmp_test"],
    env = {
        "WEFT_BACKEND": "cpu",
        variable: value,
    },
) for variable, value in {
    "KMP_DEVICE_THREAD_LIMIT": "6",
    "KMP_INHERIT_FP_CONTROL": "false",
    "KMP_LIBRARY": "serial",
    "OMP_DYNAMIC": "true",
    "OMP_MAX_ACTIVE_LEVELS": "0",
    "OMP_NUM_THREADS": "37,3",
    "OMP_PLACES": "threads",
    "OMP_PROC_BIND": "primary",
    "OMP_STACKSIZE": "128K",
    "OMP_THREAD_LIMIT": "1",
}.items()]
