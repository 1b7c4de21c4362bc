load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "base",
    visibility = ["//ir:__pkg__"],
    deps = [
        "@env//:fmt",
        "@env//:openmp",
        "@env//:private_openblas",
    ],
)
