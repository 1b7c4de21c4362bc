load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "fusion",
    visibility = ["//lowering:__subpackages__"],
    deps = ["//lowering/plan"],
)
