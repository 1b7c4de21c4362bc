"""Holds the code on a Markdown page to the library. page.awk says how a page is read."""

load("//tools:rules.bzl", "TEST_COPTS", "weft_program")

def page_test(name, page, deps = []):
    """Compiles a page's code, and if the page shows its output, runs it and compares.

    Args:
      name: the test.
      page: the Markdown file.
      deps: the libraries that its code needs besides Weft.
    """
    for part, file in {"code": name + ".cc", "output": name + ".txt"}.items():
        native.genrule(
            name = name + "_" + part,
            srcs = ["//tests/docs:page.awk", page],
            outs = [file],
            cmd = "awk -v part=%s -f $(SRCS) >$@" % part,
        )
    weft_program(
        name = name + "_program",
        srcs = [name + ".cc"],
        copts = TEST_COPTS + ["-Wno-unused-variable"],
        deps = deps + ["//tools:test_headers", "//tools/gpu_simulator:counters"],
    )
    native.sh_test(
        name = name,
        srcs = ["//tests/docs:check_output.sh"],
        args = ["$(location %s_program)" % name, "$(location %s.txt)" % name],
        data = [name + "_program", name + ".txt"],
        env = {"WEFT_BACKEND": "cpu"},
    )
