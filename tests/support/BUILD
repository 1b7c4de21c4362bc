load("//tools:rules.bzl", "TEST_COPTS")

cc_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = TEST_COPTS,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:weft",
        "//tools:test_headers",
        "@env//:fmt",
        "@env//:gtest",
    ],
)

cc_library(
    name = "files",
    testonly = True,
    hdrs = ["files.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["@env//:gtest"],
)
