# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Downloads from Debian's archive without changing the toolchain root.

# open_archive FOLDER SED_SCRIPT: empties FOLDER and enters its work folder, with the options for
# apt in `apt`. The script derives the package sources from the root's own, and prints them.
open_archive() {
	rm -rf "$1"
	mkdir -p "$1"/work/{lists/partial,files}
	cd "$1/work" || return
	sed -n "$2" /etc/apt/sources.list >sources.list
	apt=(-o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::State::Lists="$PWD/lists"
		-o Dir::Cache="$PWD" -o APT::Sandbox::User=root -o Acquire::Retries=3)
	apt-get "${apt[@]}" update
}
