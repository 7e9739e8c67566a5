#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The formatters and linters, over every source file.
# needs: nothing
# seconds: 40
. tests/host/lib.sh

sources() { find . \( -name .git -o -name build \) -prune -o -type f \( "$@" \) -printf '%P\n'; }
kernel=$(tools/env/kernel debug) || exit

mapfile -t rust < <(sources -name '*.rs')
mapfile -t c < <(sources -name '*.[ch]' ! -path './tools/commands/cc/*')
mapfile -t shell < <(sources -name '*.sh' -o -perm -u+x | xargs grep -lE '^(#!.*sh$|# shellcheck shell=)')

unlicensed() { ! grep -L SPDX-License-Identifier "${rust[@]}" "${c[@]}" "${shell[@]}" | grep .; }

kernel_clippy() {
	mkdir -p build/clippy
	cat clippy.toml "$kernel/build/source/.clippy.toml" >build/clippy/clippy.toml
	make -s modules KDIR="$kernel/build" OUT=build/clippy CORRAL_TESTS=1 \
		CLIPPY_CONF_DIR="$PWD/build/clippy" \
		CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror
}

check "lint: rustfmt" rustfmt --edition 2021 --check "${rust[@]}"
check "lint: clippy, kernel" kernel_clippy
# A borrower that makes way for a lender is one of the few right uses of yield().
check "lint: checkpatch" "$kernel/build/source/scripts/checkpatch.pl" \
	--no-tree --terse --show-types --ignore NEW_TYPEDEFS,YIELD -f "${c[@]}"
check "lint: clang-format" clang-format --dry-run -Werror tools/commands/cc/*.{cpp,h} tests/beacon/*.cpp
check "lint: shellcheck" shellcheck -x "${shell[@]}"
check "lint: the manual" tools/dev/manual
check "lint: licence lines" unlicensed
# This profile shares its build scripts and macros with the tests, and unlike release it checks each crate
# only once. It comes last, because it waits while the tests are being compiled.
check "lint: clippy, cargo" \
	cargo clippy --profile testing --locked --manifest-path tools/Cargo.toml --all-targets -- -D warnings
finish
