load("//tools:rules.bzl", "TEST_COPTS", "weft_test")

# These tests start the programs as a user does, and link nothing of Weft themselves.
cc_library(
    name = "process",
    testonly = True,
    hdrs = [
        "plain_gpt.h",
        "process.h",
        "training.h",
    ],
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
    timeout = "long" if name in ("mnist", "training") else "moderate",
    srcs = [name + "_test.cc"],
    copts = TEST_COPTS,
    data = programs,
    env_inherit = ["CONDA_PREFIX"],
    deps = [
        ":process",
        "//tools:test_headers",
        "@env//:zlib",
    ],
) for name, programs in {
    "allreduce": ["//examples:allreduce"],
    "bench": ["//bench"],
    "conductivity": ["//examples:conductivity"],
    "devices": ["//examples:devices"],
    "gpt": ["//examples:gpt"],
    "heat": ["//examples:heat"],
    "mcmc": [
        "//bench:mcmc",
        "//examples:mcmc",
        "//tools/gpu_simulator",
    ],
    "mnist": [
        "//examples:mixed_precision",
        "//examples:mnist",
    ],
    "ntk": ["//examples:ntk"],
    "rule30": [
        "//examples:rule30",
        "//tools/gpu_simulator",
    ],
    "switches": [
        "//examples:rule30",
        "//tools/gpu_simulator",
        "//tools/weft_opt:weft-opt",
    ],
    "training": [
        "//examples:lenet",
        "//examples:mnist",
    ],
    "weft_opt": ["//tools/weft_opt:weft-opt"],
}.items()]

# This one calls the examples' helpers directly.
weft_test(
    name = "common_test",
    srcs = [
        "batched_test.cc",
        "plot_test.cc",
    ],
    env = {"WEFT_CPU_DEVICES": "4"},
    gpus = 4,
    deps = ["//examples/common"],
)

weft_test(
    name = "gpt_text_test",
    srcs = ["gpt_text_test.cc"],
    deps = ["//examples/gpt2"],
)
