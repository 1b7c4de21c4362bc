load("//tools:rules.bzl", "TEST_COPTS", "weft_test")

weft_test(
    name = "extending_test",
    srcs = [
        "check_rules_test.cc",
        "interpreter_test.cc",
        "primitive_test.cc",
        "rewrite_test.cc",
    ],
    gpus = 2,
)

weft_test(
    name = "laws_test",
    srcs = [
        "check_laws_test.cc",
        "interpreters.h",
        "laws_test.cc",
        "state_and_joins_test.cc",
    ],
)

cc_test(
    name = "examples_test",
    srcs = ["examples_test.cc"],
    copts = TEST_COPTS,
    data = [
        "//examples:flops",
        "//examples:intervals",
        "//examples:probabilistic",
        "//examples:root_finder",
        "//examples:taylor",
    ],
    env = {"WEFT_BACKEND": "cpu"},
    deps = [
        "//tests/examples:process",
        "//tools:test_headers",
    ],
)
