load("//tools:rules.bzl", "weft_test")

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
) for source in glob(["*_test.cc"])]
