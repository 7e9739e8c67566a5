#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Runs the commands in Documentation/guide, page by page and in order.
#
# In a `code-block:: console`, a line that begins with "$ " is a command, and one that begins with
# "> " continues it. A command runs as root if it has `sudo` in it, and otherwise as nobody. It must
# succeed; the output that the page shows is not compared. Any other code block with a `:caption:`
# is written to the file that the caption names. The commands that this guest cannot run are listed
# below, each with the test that does.
# guest: --kernel stock
# seconds: 15
# shellcheck disable=SC2154,SC2317 # Helpers take variables and functions by name.

# The fixtures are mounted over system directories, which later suites in this guest must not see.
[[ -n ${GUIDE_HAS_OWN_MOUNTS:-} ]] || GUIDE_HAS_OWN_MOUNTS=1 exec unshare --mount bash "$0" "$@"
. tests/vm/lib.sh

CHECKOUT=$PWD
UNITS=(db backup solver ssh)

# A pattern for a command, the test that runs such a command, and the text with which it does.
RUN_ELSEWHERE=(
	'sudo apt-get install -t trixie-backports linux-*' tests/install/provision '"linux-image-'
	'sudo reboot' tests/install/run 'last_boot'
	'sudo apt-get install linux-source-*' tests/install/guest/packages.sh "apt_install \"\$stock_source\""
	'make deb' tests/install/run 'make -s deb'
	'sudo apt-get install ./build/deb/\*.deb' tests/install/guest/packages.sh 'apt_install /mnt/share/*.deb'
	'sudo apt-get purge corral-dkms corral-tools' tests/install/guest/packages.sh
	'apt-get purge --yes corral-dkms corral-tools'
	'sudo dpkg-reconfigure corral-dkms' tests/install/guest/packages.sh 'dpkg-reconfigure corral-dkms'
	'sudo dkms status' tests/install/guest/packages.sh 'dkms status'
	'sudo apt-get install bindgen cargo gcc make rust-src rustfmt xz-utils' tests/install/guest/source.sh
	'apt_install bindgen cargo gcc git make rust-src rustfmt xz-utils'
	'make' tests/install/guest/source.sh "cd corral && \$make"
	'sudo make install' tests/install/guest/source.sh 'sudo make install'
	'sudo make uninstall' tests/install/guest/source.sh 'sudo make uninstall'
	'sudo systemctl enable --now corral.service' tests/install/guest/source.sh
	'systemctl enable --now corral.service'
	'sudo systemctl daemon-reload' tests/install/guest/common.sh 'systemctl daemon-reload'
	'sudo systemctl start solver.service' tests/install/guest/common.sh 'systemctl start late.service'
	'sbatch --wrap *' tests/vm/slurm.sh 'sbatch --parsable --wrap'
	'sudo corralctl compare *.toml' tests/vm/compare.sh 'compare w.toml'
)

# No test runs these, since no guest has Secure Boot. Each has the word by which the table of what
# has been tested must say so.
NOT_RUN=(
	'sudo mokutil --import *' mokutil
	'sudo make install SIGN_KEY=*' SIGN_KEY
)

# Gives the guest an installed Corral, the cgroups of the guide's units, and the directories to which
# the guide writes.
install_fixtures() {
	local - directory unit
	set -e
	# /etc is read-only here, so a directory of links to its files takes its place.
	mkdir -p /etc.original
	mount --bind /etc /etc.original
	for directory in /etc /root /usr/local /var/lib; do mount -t tmpfs -o mode=755 tmpfs "$directory"; done
	ln -s /etc.original/* /etc
	rm -f /etc/systemd
	mkdir -p /etc/systemd/system /var/lib/prometheus/node-exporter
	install -Dt /usr/local/bin build/bin/corralctl
	install -Dt /usr/local/lib/corral build/bin/libcorral_omp.so
	PATH=/usr/local/bin:$PATH
	for unit in "${UNITS[@]}"; do mkdir -p "$CGROUPS/system.slice/$unit.service"; done
}

remove_fixtures() {
	local unit
	for unit in "${UNITS[@]}"; do rmdir "$CGROUPS/system.slice/$unit.service"; done
	rmdir --ignore-fail-on-non-empty "$CGROUPS/system.slice"
	rm -rf /run/corral-apply
}

sudo() { SUDO_USER=nobody SUDO_UID=65534 SUDO_GID=65534 "$@"; }

# start_unit NAME COMMAND...
start_unit() {
	(
		echo 0 >"$CGROUPS/system.slice/$1.service/cgroup.procs"
		exec "${@:2}"
	) &
}

# Prints a page's steps. Each is a file's name and its text, or an empty name and a command, and a
# NUL ends each of those.
steps_of() {
	awk '
		function flush() { if (text != "") printf "%s%c%s%c", file, 0, text, 0; text = "" }
		function refuse(why) { print FILENAME ":" FNR ": " why >"/dev/stderr"; exit 1 }
		!NF { next }
		{ indent = match($0, /[^ ]/); line = substr($0, indent) }
		language && indent <= block_indent { flush(); language = file = "" }
		$1 == ".." && $2 == "code-block::" { language = $3; block_indent = indent; has_command = 0; next }
		language != "console" && line ~ /^(\$|sudo) / { refuse("a command outside a console block") }
		language && $1 == ":caption:" { if (language != "console") file = $2; next }
		file { text = text line "\n" }
		language != "console" { next }
		$1 == "$" { flush(); text = substr(line, 3); has_command = 1 }
		$1 == ">" { text = text "\n" substr(line, 3) }
		!has_command { refuse("a console block must begin with \"$ \"") }
		END { flush() }
	' "$1"
}

# Succeeds if one of the two lists has COMMAND, and ends the test if that entry no longer holds.
# shellcheck disable=SC2053 # The entries are patterns.
is_listed() {
	local index test text
	for ((index = 0; index < ${#RUN_ELSEWHERE[@]}; index += 3)); do
		[[ $1 == ${RUN_ELSEWHERE[index]} ]] || continue
		test=${RUN_ELSEWHERE[index + 1]} text=${RUN_ELSEWHERE[index + 2]}
		[[ $(<"$CHECKOUT/$test") == *"$text"* ]] || fail "$test no longer has '$text'"
		return 0
	done
	for ((index = 0; index < ${#NOT_RUN[@]}; index += 2)); do
		[[ $1 == ${NOT_RUN[index]} ]] || continue
		grep -qF "${NOT_RUN[index + 1]}" "$CHECKOUT/Documentation/reference/hardware.rst" ||
			fail "the manual does not say that '$1' is untested"
		return 0
	done
	return 1
}

run_command() {
	echo "\$ $1"
	if is_listed "$1"; then
		return
	elif [[ $1 == *'sudo '* ]]; then
		eval "$1"
	else
		as_nobody bash -e -o pipefail -c "$1"
	fi
}

# Follows a page as a reader would: after installing, in a project of their own, with two services up.
follow() {
	local steps index
	set -o pipefail
	steps_of "$1" >/tmp/steps
	mapfile -d '' steps </tmp/steps
	cp "$CHECKOUT/samples/corral.toml" /etc
	cd "$(mktemp -d)"
	chmod 777 .
	echo 'all: ; touch built' >Makefile
	ln -s "$CHECKOUT/samples" .
	start_unit db sleep 1000
	start_unit backup sleep 1000
	for ((index = 0; index < ${#steps[@]}; index += 2)); do
		if [[ -n ${steps[index]} ]]; then
			printf %s "${steps[index + 1]}" >"${steps[index]}"
		else
			run_command "${steps[index + 1]}"
		fi
	done
}

for page in Documentation/guide/*.rst; do
	name=${page##*/} name=${name%.rst}
	[[ $(<"$page") != *'$ '* ]] || eval "test_${name//-/_}() { follow $page; }"
done

roles() {
	corralctl status --json | jq -r '[.applications[] | "\(.name | sub(".*/"; "")) \(.role) \(.malleable)"] | sort[]'
}

# This replaces the test that the loop above made for the page.
test_quick_start() {
	local unit=/etc/systemd/system/solver.service words
	rmmod corral
	follow Documentation/guide/quick-start.rst
	is nobody stat -c %U built

	# After a boot, the saved file and the page's unit must give a lender and two borrowers.
	corralctl off --unload
	corralctl apply
	mapfile -t words < <(sed -nE 's/^(Environment|ExecStart)=//p' $unit | tr ' ' '\n')
	start_unit solver env "${words[@]}"
	is elastic get plugin
	eventually is $'backup.service borrower false\ndb.service lender false\nsolver.service borrower true' roles
}

# rejects REASON LINE...: a page with those lines fails, and says REASON.
rejects() {
	local status
	printf '%s\n' "${@:2}" >/tmp/page.rst
	# In a condition, `set -e` would be off for all of `follow`.
	follow /tmp/page.rst &>/tmp/said &
	wait $! && status=0 || status=$?
	[[ $status != 0 && $(</tmp/said) == *"$1"* ]] || fail "'${*:2}' gave $status: $(</tmp/said)"
}

test_a_wrong_or_uncovered_command_fails() {
	local block='.. code-block:: console'
	rejects 'nonsense' "$block" '    $ sudo corralctl nonsense' '    $ true'
	rejects 'Permission denied' "$block" "    \$ cat $SYS/rules"
	rejects 'dkms: command not found' "$block" '    $ sudo dkms autoinstall'
	rejects 'outside a console block' '::' '    $ true'
	rejects 'must begin with' "$block" '    # corralctl off'
}

trap remove_fixtures EXIT
install_fixtures
run_tests
