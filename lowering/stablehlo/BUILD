load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "stablehlo",
    visibility = ["//lowering:__pkg__"],
    deps = [
        "//lowering/codegen",
        "//lowering/passes",
    ],
)
