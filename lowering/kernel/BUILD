load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "kernel",
    visibility = ["//lowering:__subpackages__"],
    deps = ["//lowering:target"],
)
