load("//tools:rules.bzl", "weft_program")

weft_program(
    name = "export",
    srcs = ["main.cc"],
    deps = [
        "//bench:workload",
        "//bench/field",
        "@env//:fmt",
    ],
)
