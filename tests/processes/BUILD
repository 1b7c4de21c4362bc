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
    "mishaps",
    "together",
]]

cc_test(
    name = "jobs_test",
    timeout = "long",
    srcs = ["jobs_test.cc"],
    copts = ["-O0"],
    data = [
        ":mishaps",
        ":together",
        "//tests/runtime:stress_test",
    ],
    env_inherit = ["CONDA_PREFIX"],
    deps = ["//tests/examples:process"],
)
