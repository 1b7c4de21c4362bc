load("//tools:rules.bzl", "weft_test")

GPUS = {"structure_test.cc": 4}

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    gpus = GPUS.get(source, 1),
) for source in glob(["*_test.cc"])]
