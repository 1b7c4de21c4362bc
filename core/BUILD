load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "core",
    private_deps = ["@env//:dlpack"],
    visibility = ["//transforms:__pkg__"],
    deps = ["//lowering"],
)

filegroup(
    name = "numeric_headers",
    srcs = glob(["ops/*.h"]),
    visibility = ["//tests/accuracy:__pkg__"],
)
