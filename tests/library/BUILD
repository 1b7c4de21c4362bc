load("//tools:rules.bzl", "weft_test")

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    gpus = 1,
) for source in glob(["*_test.cc"])]
