load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "plan",
    visibility = ["//lowering:__subpackages__"],
    deps = [
        "//lowering/passes",
        "//lowering/schedule",
        "//lowering/unrolled",
    ],
)
