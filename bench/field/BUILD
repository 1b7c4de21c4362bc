load("//tools:precompiled.bzl", "include_precompiled")
load("//tools:rules.bzl", "weft_program")

exports_files([
    "compiler.yml",
    "environment.yml",
])

NATIVE_SOURCES = glob(["*_native.cc"])

cc_library(
    name = "field",
    srcs = glob(
        ["*.cc"],
        exclude = NATIVE_SOURCES + ["native_main.cc"],
    ) + [
        "doubles.h",
        "lattice.h",
        "networks.h",
    ],
    hdrs = [
        "robotics.h",
        "topics.h",
    ],
    copts = include_precompiled("library_headers"),
    visibility = ["//bench:__subpackages__"],
    deps = [
        "//bench:workload",
        "//tools:library_headers",
    ],
)

# The targets below are manual, because they install the peers. Their code is for this machine's
# processor, so it stays out of the shared cache.
[genrule(
    name = source.removesuffix(".cc"),
    srcs = [
        source,
        "lattice.h",
        "native.h",
    ],
    outs = [source.replace(".cc", ".o")],
    cmd = "$(location @peers//:g++) -std=c++20 -O3 -march=native -fopenmp-simd -DNDEBUG -fPIE " +
          "-I. -c $(location %s) -o $@" % source,
    tags = [
        "manual",
        "no-cache",
    ],
    tools = ["@peers//:g++"],
) for source in NATIVE_SOURCES]

weft_program(
    name = "native",
    srcs = [source.replace(".cc", ".o") for source in NATIVE_SOURCES] + [
        "doubles.h",
        "native.h",
        "native_main.cc",
    ],
    tags = ["manual"],
    deps = ["//bench:measure"],
)
