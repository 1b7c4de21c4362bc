load("//tools:rules.bzl", "TEST_COPTS", "weft_test")

cc_library(
    name = "linked",
    testonly = True,
    srcs = ["linked.cc"],
    hdrs = ["linked.h"],
    copts = TEST_COPTS,
    data = ["caller.c"],
    deps = [
        "//:weft",
        "//tests/examples:process",
        "//tools:test_headers",
        "@env//:fmt",
    ],
)

[weft_test(
    name = name,
    timeout = "long",
    srcs = [name + ".cc"],
    data = data,
    env_inherit = ["CONDA_PREFIX"],
    deps = deps + [":linked"],
) for name, deps, data in [
    (
        "header_test",
        [],
        [
            "//examples/controller",
            "//tools/weft_opt:weft-opt",
        ],
    ),
    (
        "object_test",
        ["//tests/random:generator"],
        [],
    ),
]]
