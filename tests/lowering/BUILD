load("//tools:rules.bzl", "TEST_COPTS", "weft_test")

cc_library(
    name = "kernels",
    testonly = True,
    srcs = ["kernels.cc"],
    hdrs = ["kernels.h"],
    copts = TEST_COPTS,
    data = ["@env//:ptxas"],
    deps = [
        "//tests/support",
    ],
)

[cc_library(
    name = name,
    testonly = True,
    srcs = [name + ".cc"],
    hdrs = [name + ".h"],
    copts = TEST_COPTS,
    visibility = ["//tests/gpu:__pkg__"],
    deps = ["//tests/support"],
) for name in [
    "elementwise_cases",
    "program_case",
]]

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    gpus = 2 if source in ["expansions_test.cc", "long_sums_test.cc"] else 0,
    deps = [
        ":elementwise_cases",
        ":kernels",
        ":program_case",
    ] + (["//bench:workloads"] if source == "registers_test.cc" else []),
) for source in glob(["*_test.cc"])]
