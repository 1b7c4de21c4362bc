load("//tools:rules.bzl", "TEST_COPTS", "weft_test")

cc_library(
    name = "kernels",
    testonly = True,
    srcs = ["kernels.cc"],
    hdrs = ["kernels.h"],
    copts = TEST_COPTS,
    data = ["@env//:ptxas"],
    deps = [
        "//tests/support",
    ],
)

[cc_library(
    name = name,
    testonly = True,
    srcs = [name + ".cc"],
    hdrs = [name + ".h"],
    copts = TEST_COPTS,
    visibility = [
        "//tests/gpu:__pkg__",
        "//tests/stablehlo:__pkg__",
    ],
    deps = ["//tests/support"],
) for name in [
    "elementwise_cases",
    "program_case",
]]

GPUS = {
    "expansions_test.cc": 2,
    "long_sums_test.cc": 2,
    "loops_by_rows_test.cc": 1,
}

MORE_DEPS = {
    "loops_by_rows_test.cc": ["//tests/random:generator"],
    "registers_test.cc": ["//bench:basics"],
    "unrolled_test.cc": ["//tests/random:generator"],
}

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
    gpus = GPUS.get(source, 0),
    deps = [
        ":elementwise_cases",
        ":kernels",
        ":program_case",
    ] + MORE_DEPS.get(source, []),
) for source in glob(["*_test.cc"])]

[sh_test(
    name = "%s_guard_pages_%s_test" % (name, side),
    srcs = [name + "_test"],
    env = {
        "WEFT_BACKEND": "cpu",
        "WEFT_GUARD_PAGES": side,
    },
) for name in [
    "loops_by_rows",
    "unrolled",
] for side in [
    "after",
    "before",
]]
