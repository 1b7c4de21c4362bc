load("//tools:rules.bzl", "weft_test")

# These link no compiler, so that `./dev test --config=tsan //tests/runtime:threads` builds little.
THREADED = [
    "collectives_test",
    "launch_test",
    "stress_test",
]

[cc_test(
    name = name,
    timeout = "long" if name == "stress_test" else "moderate",
    srcs = [
        name + ".cc",
        "ranks.h",
    ],
    copts = ["-O1" if name == "stress_test" else "-O0"],
    visibility = ["//tests/processes:__pkg__"],
    deps = [
        "//:runtime_alone",
        "//tests/random:dice",
        "@env//:gtest",
    ],
) for name in THREADED]

cc_test(
    name = "abi_in_c_test",
    srcs = ["abi_in_c.c"],
    copts = [
        "-xc",
        "-std=c99",
        "-pedantic",
    ],
    deps = ["//:weft"],
)

test_suite(
    name = "threads",
    tests = THREADED,
)

[weft_test(
    name = source.removesuffix(".cc"),
    srcs = [source],
) for source in glob(
    ["*_test.cc"],
    exclude = [name + ".cc" for name in THREADED],
)]
