load("//tools/gpu_simulator:rules.bzl", "SIMULATOR_COPTS")
load(":precompiled.bzl", "precompiled_headers")

exports_files([
    "environment.sh",
    "libweft.lds",
    "libweft.map",
    "mpirun.sh",
])

COMMON_HEADERS = [
    "algorithm",
    "array",
    "atomic",
    "bit",
    "chrono",
    "cmath",
    "cstdint",
    "cstdlib",
    "cstring",
    "fmt/format.h",
    "functional",
    "limits",
    "map",
    "memory",
    "mutex",
    "numeric",
    "optional",
    "set",
    "span",
    "string",
    "string_view",
    "tuple",
    "unordered_map",
    "utility",
    "variant",
    "vector",
]

# Clang takes a precompiled header only if it was made with like flags.
[precompiled_headers(
    name = name,
    copts = copts,
    headers = COMMON_HEADERS + more,
    visibility = ["//visibility:public"],
) for name, copts, more in [
    ("library_headers", [], []),
    ("simulator_headers", SIMULATOR_COPTS, []),
    (
        "test_headers",
        ["-O0"],
        [
            "filesystem",
            "gmock/gmock.h",
        ],
    ),
]]
