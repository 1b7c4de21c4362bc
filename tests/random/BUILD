load("//tools:precompiled.bzl", "include_precompiled")
load("//tools:rules.bzl", "weft_test")

cc_library(
    name = "dice",
    testonly = True,
    hdrs = ["dice.h"],
    visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "generator",
    testonly = True,
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    copts = ["-O1"] + include_precompiled("library_headers"),
    deps = [
        "//:weft",
        "//tools:library_headers",
        "@env//:fmt",
    ],
)

GPUS = {
    "mapped_test.cc": 8,
    "random_test.cc": 1,
}

[weft_test(
    name = source.removesuffix(".cc"),
    timeout = "long",
    srcs = [source],
    gpus = GPUS.get(source, 0),
    deps = [":generator"],
) for source in glob(["*_test.cc"])]
