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
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:weft",
        "//tools:library_headers",
        "@env//:fmt",
    ],
)

GPUS = {
    "mapped_test.cc": 8,
    "random_test.cc": 1,
    "sharded_test.cc": 8,
}

[weft_test(
    name = source.removesuffix(".cc"),
    timeout = "long",
    srcs = [source],
    gpus = GPUS.get(source, 0),
    deps = [":generator"],
) for source in glob(["*_test.cc"])]

# No sanitizer sees into compiled code, so here a step outside any buffer hits an unreadable page.
[sh_test(
    name = "guard_pages_%s_test" % side,
    timeout = "long",
    srcs = ["random_test"],
    args = ["--gtest_filter=*Compil*"],
    env = {
        "WEFT_BACKEND": "cpu",
        "WEFT_GUARD_PAGES": side,
        "WEFT_SEEDS": seeds,
    },
) for side, seeds in {
    "after": "0:100",
    "before": "100:140",
}.items()]
