load("//tools:rules.bzl", "weft_test")

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    gpus = 2 if source == "solvers_test.cc" else 1,
) for source in glob(["*_test.cc"])]
