load("//tools:rules.bzl", "TEST_COPTS", "weft_program")

# Each release's program and the files that it saved. None of them is ever edited.
weft_program(
    name = "release_1",
    srcs = ["release_1.cc"],
    copts = TEST_COPTS,
    deps = ["//tools:test_headers"],
)

sh_test(
    name = "release_1_test",
    srcs = ["run.sh"],
    args = ["$(location :release_1)"],
    data = [":release_1"] + glob(["release_1.*"]),
    env = {"WEFT_BACKEND": "cpu"},
)
