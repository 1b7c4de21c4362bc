load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "core",
    visibility = ["//transforms:__pkg__"],
    deps = ["//lowering"],
)
