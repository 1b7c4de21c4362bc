# These tests start the programs as a user does, and link nothing of Weft themselves.
cc_library(
    name = "process",
    testonly = True,
    hdrs = ["process.h"],
    data = ["//tools:mpirun.sh"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tests/support:files",
        "@env//:gtest",
        "@env//:rpath",
    ],
)

[cc_test(
    name = name + "_test",
    # Thirty epochs take minutes on a busy machine.
    timeout = "long" if name == "mnist" else "moderate",
    srcs = [name + "_test.cc"],
    copts = ["-O0"],
    data = [program],
    env_inherit = ["CONDA_PREFIX"],
    deps = [
        ":process",
        "@env//:zlib",
    ],
) for name, program in {
    "bench": "//bench",
    "mnist": "//examples:mnist",
    "rule30": "//examples:rule30",
    "switches": "//examples:rule30",
}.items()]
