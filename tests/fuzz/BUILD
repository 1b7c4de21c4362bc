load("//tools:rules.bzl", "TEST_COPTS", "weft_program", "weft_test")

cc_library(
    name = "readers",
    testonly = True,
    srcs = ["readers.cc"],
    hdrs = ["readers.h"],
    copts = TEST_COPTS,
    deps = [
        "//:weft",
        "//tools:test_headers",
    ],
)

weft_program(
    name = "fuzzer",
    testonly = True,
    srcs = ["fuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":readers"],
)

weft_test(
    name = "corpus_test",
    srcs = ["corpus_test.cc"],
    data = glob(["corpus/*/*"]),
    deps = [":readers"],
)
