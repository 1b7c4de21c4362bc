load("//tools:rules.bzl", "weft_test")

weft_test(
    name = "io_test",
    srcs = ["io_test.cc"],
    data = glob(["fixtures/*"]),
    deps = ["@env//:zlib"],
)
