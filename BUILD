LAYERS = [
    "//base:base",
    "//ir:ir",
    "//runtime:runtime",
    "//lowering:target",
] + ["//lowering/{0}:{0}".format(room) for room in [
    "passes",
    "tiling",
    "kernel",
    "schedule",
    "unrolled",
    "plan",
    "fusion",
    "mlir",
    "codegen",
    "cpu",
    "gpu",
]] + [
    "//lowering:lowering",
    "//core:core",
    "//transforms:transforms",
    "//library:library",
]

cc_binary(
    name = "libweft.so",
    additional_linker_inputs = [
        "//tools:libweft.lds",
        "//tools:libweft.map",
    ],
    linkopts = [
        "-Wl,-z,defs",
        "-Wl,-soname,libweft.so",
        # The library's threads and state last as long as the process. See runtime/lifetime.cc.
        "-Wl,-z,nodelete",
        "-Wl,--wrap=__cxa_atexit,--wrap=__cxa_thread_atexit",
        "-Wl,-T,$(location //tools:libweft.lds)",
        "-Wl,-fini=close_openmp_at_exit",
        "-Wl,-Bsymbolic-functions",
        "-Wl,--version-script=$(location //tools:libweft.map)",
    ],
    linkshared = True,
    deps = LAYERS,
)

# The three lowest layers, for tests that need no compiler.
cc_library(
    name = "runtime_alone",
    testonly = True,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//runtime",
        "@env//:rpath",
    ],
)

cc_library(
    name = "umbrella",
    hdrs = glob(["*.h"]),
    include_prefix = "weft",
)

# What programs depend on: the headers and libweft.so.
cc_library(
    name = "weft",
    srcs = [":libweft.so"],
    visibility = ["//visibility:public"],
    deps = [
        ":umbrella",
        "@env//:rpath",
    ] + [layer + "_headers" for layer in LAYERS],
)

exports_files(["README.md"])
