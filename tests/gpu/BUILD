load("//tools:rules.bzl", "weft_test")

cc_library(
    name = "simulator",
    testonly = True,
    hdrs = ["simulator.h"],
    deps = [
        "//:weft",
        "//tools/gpu_simulator:counters",
        "@env//:gtest",
    ],
)

[weft_test(
    name = name,
    srcs = [name + ".cc"],
    cpu = False,
    gpus = gpus,
    deps = [":simulator"],
) for name, gpus in {
    "nccl_test": 2,
    "runtime_test": 1,
}.items()]

cc_test(
    name = "programs_test",
    timeout = "long",
    srcs = ["programs_test.cc"],
    copts = ["-O0"],
    data = [
        "//examples:devices",
        "//examples:mnist",
        "//examples:rule30",
        "//tools/gpu_simulator",
    ],
    env_inherit = ["CONDA_PREFIX"],
    deps = ["//tests/examples:process"],
)
