"""The three kinds of target that Weft is made of."""

load(":precompiled.bzl", "include_precompiled")

# For what tests are made of. They spend their time in the library, so they build unoptimised.
TEST_COPTS = ["-O0"] + include_precompiled("test_headers")

def weft_layer(name, visibility, deps = [], private_deps = [], files = ["**/*"]):
    """One folder of the library, as `name` (its code) and `name_headers`.

    Tests of internals take the headers and link libweft.so, so that none of them links LLVM.

    Args:
      name: the target. Its headers are included as "weft/<package>/...".
      visibility: the layers above it.
      deps: the layers below it, and outside libraries.
      private_deps: outside libraries whose headers the layers above do not see.
      files: patterns without the extension, if the package has several layers.
    """
    native.cc_library(
        name = name + "_headers",
        hdrs = native.glob([stem + ".h" for stem in files]),
        include_prefix = "weft/" + native.package_name(),
        strip_include_prefix = ".",
        visibility = visibility + ["//:__pkg__"],
    )
    native.cc_library(
        name = name,
        srcs = native.glob([stem + ".cc" for stem in files]),
        copts = ["-fno-semantic-interposition"] + include_precompiled("library_headers"),
        deps = deps + [name + "_headers"],
        implementation_deps = private_deps + ["//tools:library_headers"],
        visibility = visibility + ["//:__pkg__"],
        alwayslink = True,
        linkstatic = True,
    )

def weft_program(name, deps = [], **kwargs):
    """A program written against the public header."""
    native.cc_binary(name = name, deps = deps + ["//:weft"], **kwargs)

def weft_test(name, deps = [], copts = [], gpus = 0, cpu = True, timeout = None, **kwargs):
    """A GoogleTest binary.

    Args:
      name: the test on the CPU.
      deps: libraries besides Weft, fmt and GoogleTest.
      copts: compiler flags.
      gpus: if not 0, `name_gpu` runs the same binary on this many simulated GPUs. The GPU bundle
        runs it on real ones.
      cpu: whether the test is for the CPU too.
      timeout: Bazel's timeout on the CPU. The simulator always gets a long one.
      **kwargs: passed to `cc_test`.
    """
    native.cc_test(
        name = name,
        copts = copts + TEST_COPTS,
        env = {"WEFT_BACKEND": "cpu"} | kwargs.pop("env", {}),
        tags = kwargs.pop("tags", []) + ([] if cpu else ["manual"]),
        timeout = timeout,
        deps = deps + ["//:weft", "//tests/support", "@env//:fmt", "@env//:gtest"],
        **kwargs
    )
    if gpus > 0:
        native.sh_test(
            name = name + "_gpu",
            srcs = [name],
            data = ["//tools/gpu_simulator"],
            env = {
                "LD_LIBRARY_PATH": "tools/gpu_simulator",
                "WEFT_BACKEND": "cuda",
                "WEFT_SIM_GPUS": str(gpus),
            },
            tags = ["gpu", "gpus=%d" % gpus],
            timeout = "long",
        )
