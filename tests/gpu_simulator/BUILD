load("//tools:rules.bzl", "TEST_COPTS")

# These tests call the stand-ins directly, and do not use Weft.
cc_test(
    name = "gpu_simulator_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]) + ["//tools/gpu_simulator"],
    copts = TEST_COPTS,
    data = ["@env//:ptxas"],
    env = {"PTXAS": "$(rootpath @env//:ptxas)"},
    deps = [
        "//tools:test_headers",
        "//tools/gpu_simulator:counters",
        "@env//:fmt",
        "@env//:gtest",
        "@env//:nccl",
        "@env//:rpath",
    ],
)
