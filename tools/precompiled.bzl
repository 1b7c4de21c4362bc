"""Precompiled headers of outside libraries, which halve the time that most files take to compile.

The linter parses each file without them, and so finds an include that is missing.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _precompiled_headers(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    compile = {"action_name": "c++-compile", "feature_configuration": features}
    flags = cc_common.get_memory_inefficient_command_line(
        variables = cc_common.create_compile_variables(
            cc_toolchain = toolchain,
            feature_configuration = features,
            use_pic = True,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
        ),
        **compile
    )
    output = ctx.actions.declare_file(ctx.label.name + ".pch")

    # The list comes through a pipe, because clang would look for a file again, in a sandbox that
    # is gone by then.
    ctx.actions.run_shell(
        outputs = [output],
        tools = toolchain.all_files,
        command = "printf '#include <%%s>\\n' %s | \"$@\"" % " ".join(ctx.attr.headers),
        arguments = [cc_common.get_tool_for_action(**compile)] + flags + [
            "-fpch-instantiate-templates",
            "-Xclang",
            "-fno-pch-timestamp",
            "-xc++-header",
            "-",
            "-o",
            output.path,
        ],
        progress_message = "Precompiling the headers of %{label}",
    )
    context = cc_common.create_compilation_context(headers = depset([output]))
    return [DefaultInfo(files = depset([output])), CcInfo(compilation_context = context)]

precompiled_headers = rule(
    doc = "Precompiles `headers` for the targets that are compiled with `copts`.",
    implementation = _precompiled_headers,
    attrs = {
        "copts": attr.string_list(),
        "headers": attr.string_list(),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def include_precompiled(name):
    """The flags that use //tools:`name`, which the target must depend on."""
    return ["-Xclang", "-include-pch", "-Xclang", "$(BINDIR)/tools/%s.pch" % name]
