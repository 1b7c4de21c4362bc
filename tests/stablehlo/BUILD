load("//tools:rules.bzl", "TEST_COPTS", "weft_program", "weft_test")

cc_library(
    name = "cases",
    testonly = True,
    srcs = [
        "cases.cc",
        "edge_cases.cc",
    ],
    hdrs = ["cases.h"],
    copts = TEST_COPTS,
    deps = [
        "//tests/lowering:elementwise_cases",
        "//tests/random:generator",
        "//tests/support",
    ],
)

weft_test(
    name = "export_test",
    srcs = ["export_test.cc"],
    data = ["//tests/ir:version_1.ir"],
    deps = [":cases"],
)

# check.sh runs it before and after XLA.
weft_program(
    name = "around_xla",
    testonly = True,
    srcs = ["around_xla.cc"],
    copts = TEST_COPTS,
    tags = ["manual"],
    deps = [":cases"],
)
