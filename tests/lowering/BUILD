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

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    deps = [":kernels"],
) for source in glob(["*_test.cc"])]
