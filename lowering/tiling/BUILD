load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "tiling",
    visibility = ["//lowering:__subpackages__"],
    deps = ["//lowering/passes"],
)
