load("//tools:rules.bzl", "weft_program", "weft_test")

cc_library(
    name = "simulator",
    testonly = True,
    hdrs = ["simulator.h"],
    visibility = ["//tests:__subpackages__"],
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
    deps = [
        ":simulator",
        "//tests/lowering:elementwise_cases",
        "//tests/lowering:program_case",
    ],
) for name, gpus in {
    "contracts_test": 4,
    "elementwise_test": 1,
    "first_steps_test": 2,
    "fusions_test": 1,
    "groups_test": 4,
    "kernels_test": 1,
    "loops_test": 1,
    "messages_test": 5,
    "nccl_test": 2,
    "numbers_test": 2,
    "one_kernel_test": 1,
    "runtime_test": 1,
}.items()]

weft_program(
    name = "endless_rank",
    testonly = True,
    srcs = ["endless_rank.cc"],
    copts = ["-O0"],
)

[weft_test(
    name = name,
    srcs = [
        name + ".cc",
        "targets.h",
    ],
    cpu = False,
    gpus = gpus,
    deps = [
        ":simulator",
        "//tests/lowering:program_case",
        "//tests/random:generator",
    ],
) for name, gpus in {
    "halves_test": 1,
    "tiles_test": 2,
}.items()]

cc_test(
    name = "programs_test",
    timeout = "long",
    srcs = ["programs_test.cc"],
    copts = ["-O0"],
    data = [
        ":endless_rank",
        "//examples:devices",
        "//examples:heat",
        "//examples:lenet",
        "//examples:mnist",
        "//examples:ntk",
        "//examples:rule30",
        "//tools/gpu_simulator",
    ],
    env_inherit = ["CONDA_PREFIX"],
    deps = ["//tests/examples:process"],
)

sh_test(
    name = "bundle_steps_test",
    srcs = ["bundle_steps_test.sh"],
    data = ["//tools/gpu_bundle:steps.sh"],
)
