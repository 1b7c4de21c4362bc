load("//tools:rules.bzl", "weft_layer")

weft_layer(
    name = "runtime",
    copts = ["-fopenmp"],
    precompiled = "runtime_headers",
    private_deps = ["//third_party/nccl"],
    visibility = ["//lowering:__pkg__"],
    deps = [
        "//ir",
        "@env//:onednn",
        "@env//:openblas",
        "@env//:openmp",
    ],
)
