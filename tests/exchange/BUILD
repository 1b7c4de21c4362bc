load("//tools:rules.bzl", "weft_test")

weft_test(
    name = "sharing_test",
    srcs = [
        "dlpack_test.cc",
        "view_test.cc",
    ],
    gpus = 2,
    deps = [
        "//tests/gpu:simulator",
        "@env//:cuda",
        "@env//:dlpack",
    ],
)

# With Eigen 3.4. eigen.sh runs it with g++ and with Eigen 5.
weft_test(
    name = "eigen_test",
    srcs = ["eigen_test.cc"],
    gpus = 1,
    deps = ["@eigen"],
)
