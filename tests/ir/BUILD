load("//tools:rules.bzl", "weft_test")

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    data = ["version_1.ir"],
    deps = ["//tests/random:generator"] if source == "labels_test.cc" else [],
) for source in glob(["*_test.cc"])]

exports_files(["version_1.ir"])
