load("//tools:rules.bzl", "TEST_COPTS", "weft_test")

cc_library(
    name = "subjects",
    testonly = True,
    srcs = [
        "array_subjects.cc",
        "elementwise_subjects.cc",
        "matrix_subjects.cc",
    ],
    hdrs = [
        "dual.h",
        "subjects.h",
    ],
    copts = TEST_COPTS,
    deps = ["//tests/support"],
)

weft_test(
    name = "sweep_test",
    srcs = ["sweep_test.cc"],
    gpus = 1,
    deps = [":subjects"],
)

weft_test(
    name = "coverage_test",
    srcs = ["coverage_test.cc"],
    data = [
        "//core:numeric_headers",
        "//library:numeric_headers",
    ],
    deps = [":subjects"],
)

[weft_test(
    name = name,
    srcs = [name + ".cc"],
    gpus = 1,
) for name in [
    "distributions_test",
    "edges_test",
]]
