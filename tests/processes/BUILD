load("//tools:rules.bzl", "TEST_COPTS", "weft_program")

# What each process of a job runs.
[weft_program(
    name = name,
    testonly = True,
    srcs = [name + ".cc"],
    copts = TEST_COPTS,
    deps = [
        "//tests/support",
        "@env//:fmt",
    ],
) for name in [
    "alone",
    "global_arrays",
    "mishaps",
    "together",
]]

OWN_MPI = {
    "own_mpich": "@mpich",
    "own_open_mpi": "@env//:open_mpi",
    "own_standard_abi": "@mpich//:standard_abi",
}

[weft_program(
    name = name,
    testonly = True,
    srcs = ["own_mpi.cc"],
    copts = TEST_COPTS,
    deps = [
        mpi,
        "//tests/support",
        "@env//:fmt",
    ],
) for name, mpi in OWN_MPI.items()]

cc_test(
    name = "launcher_test",
    srcs = ["launcher_test.cc"],
    copts = ["-O0"],
    deps = [
        "//:runtime_alone",
        "@env//:gtest",
    ],
)

cc_test(
    name = "jobs_test",
    timeout = "long",
    srcs = ["jobs_test.cc"],
    copts = ["-O0"],
    data = [
        "mpich.sh",
        "namespaces.sh",
        ":alone",
        ":global_arrays",
        ":mishaps",
        ":together",
        "//tests/runtime:stress_test",
        "@mpich//:mpiexec",
    ] + OWN_MPI.keys(),
    env_inherit = ["CONDA_PREFIX"],
    deps = ["//tests/examples:process"],
)
