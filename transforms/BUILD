load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "transforms",
    visibility = ["//library:__pkg__"],
    deps = ["//core"],
)
