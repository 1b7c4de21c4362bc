load("//tools:precompiled.bzl", "include_precompiled")
load("//tools:rules.bzl", "weft_program")

cc_library(
    name = "workload",
    hdrs = ["workload.h"],
    visibility = [":__subpackages__"],
    deps = ["//:weft"],
)

cc_library(
    name = "measure",
    srcs = ["measure.cc"],
    hdrs = ["measure.h"],
    copts = include_precompiled("library_headers"),
    visibility = ["//bench/field:__pkg__"],
    deps = [
        ":workload",
        "//examples/common",
        "//tools:library_headers",
        "@env//:fmt",
    ],
)

cc_library(
    name = "basics",
    srcs = [
        "kernels.cc",
        "models.cc",
    ],
    copts = include_precompiled("library_headers"),
    visibility = ["//tests/lowering:__pkg__"],
    deps = [
        ":workload",
        "//tools:library_headers",
    ],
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
        "solvers.cc",
        "solvers.h",
        "sparse.cc",
        "sparse.h",
    ],
    copts = include_precompiled("library_headers"),
    # compare.py finds it beside this program.
    data = [":mcmc"],
    visibility = ["//tests/examples:__pkg__"],
    deps = [
        ":basics",
        ":measure",
        "//bench/field",
        "//examples/common",
        "//tools:library_headers",
        "//tools/gpu_simulator:counters",
        "@env//:fmt",
    ],
)
