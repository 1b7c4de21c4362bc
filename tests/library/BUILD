load("//tools:rules.bzl", "weft_test")

GPUS = {
    "solvers_test.cc": 2,
    "sparse_test.cc": 2,
    "layers_test.cc": 2,
    "messages_test.cc": 4,
    # //tests/lowering:expansions_test has what differs on a GPU.
    "spectral_test.cc": 0,
}

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    gpus = GPUS.get(source, 1),
) for source in glob(["*_test.cc"])]
