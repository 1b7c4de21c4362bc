"""The two kinds of target that the GPU simulator is made of."""

load("//tools:precompiled.bzl", "include_precompiled")

# AVX2 runs the lanes of a warp. Each float operation must round as it is written.
SIMULATOR_COPTS = ["-march=x86-64-v3", "-ffp-contract=off", "-fno-semantic-interposition"]

def simulator_part(name, deps = []):
    """One folder of the simulator.

    Args:
      name: the folder.
      deps: what it needs besides the machine's headers.
    """
    native.cc_library(
        name = name,
        srcs = native.glob([name + "/*.cc"]),
        hdrs = native.glob([name + "/*.h"], allow_empty = True),
        copts = SIMULATOR_COPTS + include_precompiled("simulator_headers"),
        deps = deps + [":machine_headers", "//tools:simulator_headers"],
        alwayslink = True,
    )

def stand_in(name, part, needs = []):
    """A shared library with the name of one of NVIDIA's.

    Args:
      name: the file's name.
      part: the folder with its entry points and its `exports.map`.
      needs: the stand-ins that it links.
    """
    exports = part + "/exports.map"
    native.cc_binary(
        name = name,
        srcs = needs,
        additional_linker_inputs = [exports],
        linkopts = [
            "-Wl,-z,defs",
            "-Wl,-z,nodelete",
            "-Wl,-Bsymbolic-functions",
            "-Wl,-soname," + name,
            "-Wl,-rpath,$$ORIGIN",
            "-Wl,--version-script=$(location {})".format(exports),
        ],
        linkshared = True,
        deps = [part, "@env//:rpath"],
    )
