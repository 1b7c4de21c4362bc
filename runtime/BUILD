load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "runtime",
    private_deps = ["//third_party/nccl"],
    visibility = ["//lowering:__pkg__"],
    deps = [
        "//ir",
        "@env//:onednn",
    ],
)
