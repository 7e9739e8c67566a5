#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The unit and property tests of the Cargo workspace. Some can fail only by hanging, which tests/run notices.
# needs: nothing
# seconds: 45
set -o pipefail
cargo test --profile testing --locked --no-fail-fast --manifest-path tools/Cargo.toml 2>&1 | sed -uE '
	s/^test (.*) \.\.\. ok$/ok - cargo: \1/;t
	s/^test (.*) \.\.\. ignored(.*)/ok - cargo: \1 # SKIP\2/;t
	s/^test (.*) \.\.\. FAILED$/not ok - cargo: \1/;t
	/^(running|test result: ok| *(Running|Doc-tests|Finished)|$)/d
	s/^/#   /'
