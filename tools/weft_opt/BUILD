load("//tools:rules.bzl", "weft_program")

# CLI11 is slow to compile, so it is kept apart from Weft's headers and their changes.
cc_library(
    name = "request",
    srcs = ["request.cc"],
    hdrs = ["request.h"],
    copts = ["-O0"],
)

weft_program(
    name = "weft-opt",
    srcs = [
        "main.cc",
        "picture.cc",
        "picture.h",
        "steps.cc",
        "steps.h",
    ],
    # Its time is spent in the library.
    copts = ["-O0"],
    visibility = ["//visibility:public"],
    deps = [
        ":request",
        "@env//:fmt",
    ],
)
