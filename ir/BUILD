load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "ir",
    visibility = ["//runtime:__pkg__"],
    deps = [
        "@env//:fmt",
        "@env//:openmp",
        "@env//:private_openblas",
    ],
)
