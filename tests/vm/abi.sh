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

# The files of which a plugin's own section tells are left out.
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

# The part of the manual under a title such as "PLUGIN: ..." or "The PLUGIN plugin", up to the next
# title of the same or a higher rank.
section_of() {
	awk -v title_pattern="^$1:|^(The |corral_)$1( plugin)?\$" '
		FNR == 1 { rank = 0 }
		/^(=+|-+|~+)$/ && previous != "" {
			# The title of a page has a line above it too.
			found = before_previous == $0 ? 1 : 1 + index("=-~", substr($0, 1, 1))
			if (found <= rank) rank = 0
			if (!rank && previous ~ title_pattern) rank = found
		}
		rank { print }
		{ before_previous = previous; previous = $0 }
	' Documentation/plugins/*.rst Documentation/develop/recording.rst
}

test_each_plugins_section_has_its_files() {
	local plugin section file
	load_every_plugin
	for plugin in "${plugins[@]}"; do
		section=$(section_of "$plugin")
		[[ -n $section ]] || fail "no title in the manual names $plugin"
		for file in "$SYS/plugins/$plugin"/{,stats/}*; do
			[[ $file =~ /(period_ms|stats|stats/decisions)$ || $section == *[\`/]"${file##*/}\`\`"* ]] ||
				fail "$file is not in its plugin's section"
		done
	done
}

run_tests
