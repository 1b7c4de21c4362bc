load("//tools:precompiled.bzl", "include_precompiled")

cc_library(
    name = "gpt2",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = include_precompiled("library_headers"),
    visibility = ["//visibility:public"],
    deps = [
        "//:weft",
        "//examples/common",
        "//tools:library_headers",
        "@env//:fmt",
        "@env//:pcre2",
    ],
)
