load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "codegen",
    visibility = ["//lowering:__subpackages__"],
    deps = [
        "//lowering/mlir",
        "//lowering/plan",
    ],
)
