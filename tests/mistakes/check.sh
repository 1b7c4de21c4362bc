#!/usr/bin/env bash
# Compiles mistakes.cc.in with the compiler and flags given, and checks that the errors are the ones
# that its comments name, all from static_asserts, and no others.
set -uo pipefail
source=$(dirname "${BASH_SOURCE[0]}")/mistakes.cc.in
errors=$(LC_ALL=C "$@" -std=c++20 -fsyntax-only -w -x c++ "$source" 2>&1 | grep -E '^[^ ]*: (fatal )?error: ')

status=0 expected=0
while read -r count text; do
  found=$(grep 'static assertion failed' <<<"$errors" | grep -cF -- "$text")
  ((found == count)) || { echo "$found errors say '$text', and $count should" && status=1; }
  ((expected += count))
done < <(sed -n 's#.*; *// ##p' "$source" | sort | uniq -c)

found=$(wc -l <<<"$errors")
((found == expected)) || { echo "there are $found errors for $expected mistakes" && status=1; }
((status == 0)) || cut -c1-300 <<<"$errors"
exit "$status"
