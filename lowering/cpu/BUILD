load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "cpu",
    visibility = ["//lowering:__subpackages__"],
    deps = ["//lowering/codegen"],
)
