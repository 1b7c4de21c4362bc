# These tests call the stand-ins directly, and do not use Weft.
cc_test(
    name = "gpu_simulator_test",
    srcs = glob([
        "*.cc",
        "*.h",
    ]) + ["//tools/gpu_simulator"],
    copts = ["-O0"],
    data = ["@env//:ptxas"],
    env = {"PTXAS": "$(rootpath @env//:ptxas)"},
    deps = [
        "//third_party/nccl",
        "//tools/gpu_simulator:counters",
        "@env//:fmt",
        "@env//:gtest",
        "@env//:rpath",
    ],
)
