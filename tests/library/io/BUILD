load("//tools:rules.bzl", "weft_test")

weft_test(
    name = "io_test",
    srcs = ["io_test.cc"],
    data = glob(["fixtures/*"]),
    gpus = 1,
    deps = ["@env//:zlib"],
)
