load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "ir",
    visibility = ["//runtime:__pkg__"],
    deps = [
        "//base",
    ],
)
