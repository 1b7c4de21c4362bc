# __SKIP_WORKSPACE_SUFFIX__
# The line above turns off Bazel's default repositories, which it would download. The few that
# Weft needs are embedded in Bazel; all else comes from the environment of environment.yml.
workspace(name = "weft")

local_repository(
    name = "platforms",
    path = __embedded_dir__ + "/platforms",
)

load("@bazel_tools//tools/osx:xcode_configure.bzl", "xcode_configure")

xcode_configure("@bazel_tools//tools/osx:xcode_locator.m")

load("@bazel_tools//tools/sh:sh_configure.bzl", "sh_configure")

sh_configure()

load("//third_party:env.bzl", "conda_env", "eigen_env", "mpich_env", "peers_env")

conda_env(name = "env")

eigen_env(name = "eigen")

mpich_env(name = "mpich")

peers_env(name = "peers")

register_toolchains("@env//:toolchain")
