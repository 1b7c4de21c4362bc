load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "lowering",
    visibility = ["//core:__pkg__"],
    deps = [
        "//runtime",
        "@env//:mlir",
    ],
)
