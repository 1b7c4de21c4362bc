load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "library",
    visibility = [],
    deps = [
        "//transforms",
        "@env//:zlib",
    ],
)

filegroup(
    name = "numeric_headers",
    srcs = glob(["*.h"]),
    visibility = ["//tests/accuracy:__pkg__"],
)
