#!/usr/bin/env bash
# Runs eigen_test.cc with another compiler or another Eigen than `./dev test` has.
#
#   tests/exchange/eigen.sh g++|clang++ 3|5
# shellcheck source=tests/exchange/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

compile "$1" -isystem "$(eigen_headers "$2")" -c weft/tests/exchange/eigen_test.cc
link_with_weft eigen_test.o "$BIN"/tests/support/libsupport*.a -lgtest_main -lgtest -lfmt -o eigen_test
./eigen_test --gtest_brief=1
