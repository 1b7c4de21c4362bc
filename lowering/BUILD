load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "target",
    files = [
        "products",
        "target",
        "thresholds",
        "x86_features",
    ],
    visibility = [":__subpackages__"],
    deps = [
        "//runtime",
        "@env//:mlir",
    ],
)

weft_layer(
    name = "lowering",
    files = [
        "dump",
        "pipeline",
    ],
    visibility = ["//core:__pkg__"],
    deps = [
        "//lowering/cpu",
        "//lowering/fusion",
        "//lowering/gpu",
        "//lowering/stablehlo",
        "//lowering/tiling",
    ],
)
