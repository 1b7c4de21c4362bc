load(":rules.bzl", "simulator_part", "stand_in")

# Put the folder of these files on LD_LIBRARY_PATH.
filegroup(
    name = "gpu_simulator",
    srcs = [
        "libcublas.so.13",
        "libcuda.so.1",
        "libnccl.so.2",
    ],
    visibility = ["//visibility:public"],
)

cc_library(
    name = "counters",
    hdrs = ["counters.h"],
    visibility = ["//visibility:public"],
)

# The machine lives in libcuda.so.1, and the other two libraries reach it there.
cc_library(
    name = "machine_headers",
    hdrs = glob(["machine/*.h"]),
    deps = [
        ":counters",
        "@env//:cuda",
        "@env//:fmt",
    ],
)

simulator_part(name = "machine")

simulator_part(name = "ptx")

simulator_part(
    name = "cuda",
    deps = [
        ":machine",
        ":ptx",
    ],
)

simulator_part(
    name = "cublas",
    deps = [
        "@env//:openblas",
        "@env//:openmp",
    ],
)

simulator_part(
    name = "nccl",
    deps = ["@env//:nccl"],
)

stand_in(
    name = "libcuda.so.1",
    part = "cuda",
)

stand_in(
    name = "libcublas.so.13",
    needs = ["libcuda.so.1"],
    part = "cublas",
)

stand_in(
    name = "libnccl.so.2",
    needs = ["libcuda.so.1"],
    part = "nccl",
)
