load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "runtime",
    private_deps = ["@env//:nccl"],
    visibility = ["//lowering:__pkg__"],
    deps = [
        "//ir",
        "@env//:onednn",
    ],
)
