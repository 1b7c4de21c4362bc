load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "schedule",
    visibility = ["//lowering:__subpackages__"],
    deps = ["//lowering/kernel"],
)
