load("//tools:rules.bzl", "weft_test")

weft_test(
    name = "io_test",
    srcs = ["io_test.cc"],
    data = glob(["fixtures/*"]),
    gpus = 1,
    deps = ["@env//:zlib"],
)

weft_test(
    name = "members_test",
    srcs = ["members_test.cc"],
    data = glob(["fixtures/release_1_*"]),
)

weft_test(
    name = "weights_test",
    srcs = ["weights_test.cc"],
    gpus = 4,
)

weft_test(
    name = "npz_test",
    srcs = [
        "npz_test.cc",
        "//tests/hardening:memory.h",
    ],
    data = glob(["fixtures/*.np*"]),
)
