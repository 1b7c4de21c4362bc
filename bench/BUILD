load("//tools:rules.bzl", "weft_program")

weft_program(
    name = "bench",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//tests/examples:__pkg__"],
    deps = [
        "//examples/common",
        "@env//:fmt",
    ],
)
