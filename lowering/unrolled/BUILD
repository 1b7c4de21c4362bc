load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "unrolled",
    visibility = ["//lowering:__subpackages__"],
    deps = ["//lowering/kernel"],
)
