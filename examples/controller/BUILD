load("//tools:rules.bzl", "weft_program")

# The steps of CMakeLists.txt, for the tests.
weft_program(
    name = "export",
    srcs = ["export.cc"],
)

# The cache may serve other machines, so the code is for any of them.
genrule(
    name = "pendulum",
    srcs = [":export"],
    outs = [name + suffix for name in [
        "replan",
        "simulate",
    ] for suffix in [
        ".h",
        ".o",
    ]],
    cmd = "WEFT_BACKEND=cpu env -C $(RULEDIR) $$PWD/$(location :export) x86-64",
)

cc_binary(
    name = "controller",
    srcs = [
        "main.c",
        ":pendulum",
    ],
    copts = ["-xc"],
    includes = ["."],
    visibility = ["//tests:__subpackages__"],
)
