load("//tools:rules.bzl", "weft_test")

cc_library(
    name = "kernels",
    testonly = True,
    srcs = ["kernels.cc"],
    hdrs = ["kernels.h"],
    copts = ["-O0"],
    data = ["@env//:ptxas"],
    deps = [
        "//:weft",
        "@env//:gtest",
    ],
)

cc_library(
    name = "program_case",
    testonly = True,
    srcs = ["program_case.cc"],
    hdrs = ["program_case.h"],
    copts = ["-O0"],
    visibility = ["//tests/gpu:__pkg__"],
    deps = ["//tests/support"],
)

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    deps = [
        ":kernels",
        ":program_case",
    ] + (["//bench:workloads"] if source == "registers_test.cc" else []),
) for source in glob(["*_test.cc"])]
