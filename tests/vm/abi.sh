#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# The manual against the live sysfs tree.
# guest: --machine quad
# seconds: 6
# shellcheck disable=SC2317 # Helpers take functions by name.
. tests/vm/lib.sh

load_every_plugin() {
	mapfile -t plugins < <(shipped_plugins)
	modprobe -a "${plugins[@]/#/corral_}"
}

# Each file that the ABI page names, and the permissions that its "(RW)" and the like stand for.
documented() {
	awk -v root="$SYS/" '
		BEGIN { mode["(RW)"] = 644; mode["(RO)"] = 444; mode["(RO,"] = 400; mode["(WO)"] = 200 }
		$1 == "What:" && index($2, root) == 1 && $2 != root { files[substr($2, length(root) + 1)] }
		$1 in mode { for (file in files) print file, mode[$1]; delete files }
		END { for (file in files) print file, "has no access mode" }
	' Documentation/ABI/testing/* | grep -vE '<(parameter|statistic)>' | sort
}

# The files of which a plugin's own page tells are left out.
live() {
	find "$SYS" -type f -printf '%P %m\n' | sed -E '
		s|^groups/[0-9]+|groups/<n>|
		s|^features/[^ ]*|features/<name>|
		s#^plugins/[^/]*/(period_ms|stats/decisions) #plugins/<name>/\1 #
		/^plugins\/[^<]/d' | sort -u
}

test_the_abi_page_has_every_file_and_no_other() {
	load_every_plugin
	documented >/tmp/documented
	grep -qx 'plugin 644' /tmp/documented
	live | diff /tmp/documented -
}

test_each_plugins_page_has_its_files() {
	local plugin file
	local -A pages
	load_every_plugin
	for plugin in "${plugins[@]}"; do pages[$plugin]=$(<"Documentation/$plugin.rst"); done
	# These two refer to what they have in common with simpler plugins.
	pages[dc]+=${pages[lfoc]}
	pages[fair]+=${pages[dc]}
	for plugin in "${plugins[@]}"; do
		for file in "$SYS/plugins/$plugin"/{,stats/}*; do
			[[ $file =~ /(period_ms|stats|stats/decisions)$ || ${pages[$plugin]} == *"${file##*/}\`\`"* ]] ||
				fail "$file is not in its plugin's page"
		done
	done
}

run_tests
