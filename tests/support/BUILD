cc_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-O0"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//:weft",
        "@env//:fmt",
        "@env//:gtest",
    ],
)

cc_library(
    name = "files",
    testonly = True,
    hdrs = ["files.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["@env//:gtest"],
)
