# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the checks that need no guest source. They run inside the toolchain root, and have `work`
# as a scratch folder.
. tests/lib.sh

work=$(mktemp -d)
scratch=$work
trap 'rm -rf "$work"' EXIT

# Whether this is `make test-full`.
is_full() { [[ -v TEST_FULL ]]; }

# bounded COMMAND...
bounded() { timeout --verbose "$TIMEOUT_S" "$@"; }
