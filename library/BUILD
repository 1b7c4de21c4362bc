load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "library",
    visibility = [],
    deps = [
        "//transforms",
        "@env//:zlib",
    ],
)
