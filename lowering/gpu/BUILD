load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "gpu",
    visibility = ["//lowering:__subpackages__"],
    deps = ["//lowering/codegen"],
)
