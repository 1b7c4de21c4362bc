load("//tools:rules.bzl", "weft_program")

# Each source file here is an example: `./dev run NAME`.
[weft_program(
    name = source.removesuffix(".cc"),
    srcs = [source],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//examples/common",
        "@env//:fmt",
    ] + (["//examples/gpt2"] if source == "gpt.cc" else []),
) for source in glob(["*.cc"])]

filegroup(
    name = "mnist_sample",
    srcs = glob(["data/mnist/*.gz"]),
    visibility = ["//examples/common:__pkg__"],
)
