load("//tools:precompiled.bzl", "include_precompiled")

# CLI11 is slow to compile, so it is kept apart from Weft's headers and their changes.
cc_library(
    name = "command_line",
    srcs = ["command_line.cc"],
    hdrs = ["command_line.h"],
    copts = ["-O0"],
)

cc_library(
    name = "common",
    srcs = glob(
        ["*.cc"],
        exclude = ["command_line.cc"],
    ),
    hdrs = glob(["*.h"]),
    copts = include_precompiled("library_headers"),
    data = ["//examples:mnist_sample"],
    visibility = ["//visibility:public"],
    deps = [
        ":command_line",
        "//:weft",
        "//tools:library_headers",
        "@env//:fmt",
    ],
)
