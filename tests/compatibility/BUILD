load("//tools:rules.bzl", "TEST_COPTS", "weft_program")

# Each release's program and the files that it saved. None of them is ever edited.
RELEASES = {
    "release_1": [],
    "release_2": [
        "@eigen",
        "@env//:dlpack",
    ],
}

[weft_program(
    name = release,
    srcs = [release + ".cc"],
    copts = TEST_COPTS,
    deps = ["//tools:test_headers"] + libraries,
) for release, libraries in RELEASES.items()]

[sh_test(
    name = release + "_test",
    srcs = ["run.sh"],
    args = ["$(location :%s)" % release],
    data = [release] + glob([release + ".*"]),
    env = {"WEFT_BACKEND": "cpu"},
) for release in RELEASES]
