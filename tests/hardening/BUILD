load("//tools:rules.bzl", "weft_test")

exports_files(["memory.h"])

weft_test(
    name = "limits_test",
    srcs = [
        "limits_test.cc",
        "memory.h",
    ],
    deps = ["@env//:zlib"],
)

weft_test(
    name = "endurance_test",
    timeout = "long",
    srcs = [
        "endurance_test.cc",
        "memory.h",
    ],
)

weft_test(
    name = "threads_test",
    srcs = ["threads_test.cc"],
    gpus = 4,
)

weft_test(
    name = "exit_test",
    srcs = ["exit_test.cc"],
    gpus = 2,
)

weft_test(
    name = "many_leaves_test",
    srcs = [
        "many_leaves_test.cc",
        "memory.h",
    ],
)

weft_test(
    name = "block_cache_test",
    srcs = [
        "block_cache_test.cc",
        "memory.h",
    ],
)
