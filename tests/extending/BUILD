load("//tools:rules.bzl", "TEST_COPTS", "weft_program", "weft_test")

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

# The code on the page, and what the page says that it prints.
[genrule(
    name = "page_" + part,
    srcs = [
        "page.awk",
        "//docs:extending.md",
    ],
    outs = [file],
    cmd = "awk -v part=%s -f $(location page.awk) $(location //docs:extending.md) >$@" % part,
) for part, file in {
    "code": "page.cc",
    "output": "page.txt",
}.items()]

weft_program(
    name = "page",
    srcs = ["page.cc"],
    copts = ["-O0"],
)

cc_test(
    name = "examples_test",
    srcs = ["examples_test.cc"],
    copts = TEST_COPTS,
    data = [
        "page.txt",
        ":page",
        "//examples:flops",
        "//examples:intervals",
        "//examples:root_finder",
        "//examples:taylor",
    ],
    env = {"WEFT_BACKEND": "cpu"},
    deps = [
        "//tests/examples:process",
        "//tools:test_headers",
    ],
)
