# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Helpers shared by the toolchain and guest scripts.
# shellcheck source=tools/kbuild/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../kbuild/lib.sh"

# The series of Linux that guests run: the newest, unless SERIES names another.
series=${SERIES:-${ALL_SERIES[-1]}}

# modules_folder KERNEL: where the modules for a guest kernel of that series are built.
modules_folder() {
	if [[ $series == "${ALL_SERIES[-1]}" ]]; then echo "build/$1"; else echo "build/$1-$series"; fi
}
