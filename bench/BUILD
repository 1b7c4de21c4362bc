load("//tools:rules.bzl", "weft_program")

cc_library(
    name = "workloads",
    srcs = [
        "kernels.cc",
        "models.cc",
    ],
    hdrs = ["workload.h"],
    visibility = ["//tests/lowering:__pkg__"],
    deps = ["//:weft"],
)

weft_program(
    name = "mcmc",
    srcs = ["mcmc.cc"],
    visibility = ["//tests/examples:__pkg__"],
    deps = [
        "//examples/common",
        "@env//:fmt",
    ],
)

weft_program(
    name = "bench",
    srcs = [
        "gpu_costs.cc",
        "gpu_costs.h",
        "main.cc",
        "scaling.cc",
        "scaling.h",
        "scaling_tenfold.cc",
        "scaling_tenfold.h",
    ],
    # compare.py finds it beside this program.
    data = [":mcmc"],
    visibility = ["//tests/examples:__pkg__"],
    deps = [
        ":workloads",
        "//examples/common",
        "//tools/gpu_simulator:counters",
        "@env//:fmt",
    ],
)
