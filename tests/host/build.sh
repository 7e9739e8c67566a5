#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Building: wrong kernels, installing, and plugins outside the tree.
# needs: stock
# seconds: 25
. tests/host/lib.sh
. tools/env/lib.sh

kernel=$(tools/env/kernel stock) || exit
modules=$(modules_folder stock)

# stops_with EDIT MESSAGE: with the kernel's configuration edited so, make says just that.
stops_with() {
	local output
	mkdir -p "$work/kernel"
	sed "$1" "$kernel/build/.config" >"$work/kernel/.config"
	[[ -s $work/kernel/.config ]] || rm "$work/kernel/.config"
	! output=$(make KDIR="$work/kernel" 2>&1) || return
	echo "$output"
	output=$(grep -v '^make.*\*\*\*' <<<"$output")
	[[ $output == "corral: "*$2* && $output != *$'\n'* ]]
}

# Debian's headers, of a revision whose source is not installed.
names_the_source() {
	mkdir -p "$work/kernel/include/generated" && touch "$work"/kernel/{.kernelvariables,Module.symvers} &&
		echo '#define LINUX_PACKAGE_ID " Debian 7.3.1-2"' >"$work/kernel/include/generated/package.h" &&
		echo '#define UTS_RELEASE "7.3.1+deb13-amd64"' >"$work/kernel/include/generated/utsrelease.h" &&
		stops_with '' 'run: sudo apt-get install linux-source-7.3=7.3.1-2'
}

refuses_other_source() {
	local part
	mkdir -p "$work"/{common/include/linux,headers,tree/scripts}
	echo "include /usr/src/common/Makefile" >"$work/headers/Makefile"
	printf '%s\n' 'VERSION = 7' 'PATCHLEVEL = 3' 'SUBLEVEL = 1' >"$work/common/Makefile"
	sed 's/= 1/= 2/' "$work/common/Makefile" >"$work/tree/Makefile"
	for part in rust drivers/{base,android} scripts/{generate_rust_target.rs,rust_is_available_bindgen_libclang.h}; do
		mkdir -p "$work/tree/$part"
	done
	tar -cf "$work/tree.tar" -C "$work" tree
	[[ $(tools/kbuild/make-metadata "$work"/{headers,tree.tar,metadata} 2>&1) == *'is Linux 7.3.2, but the headers are 7.3.1' ]]
}

staged() { make -s "$1" OUT="$modules" DESTDIR="$work/root"; }

installs() {
	local prefix=$work/root/usr/local
	staged install &&
		ls "$work"/root/lib/modules/*/updates/corral{,_elastic}.ko* "$prefix"/lib/corral/*.so \
			"$prefix/share/doc/corral/Documentation/guide/quick-start.rst" &&
		"$prefix/bin/corralctl" apply --check "$work/root/etc/corral.toml" &&
		grep -x 'ExecStart=/usr/local/bin/corralctl apply' "$prefix/lib/systemd/system/corral.service"
}

uninstalls() {
	staged uninstall && ! find "$work/root" -type f -o -name '*corral*' | grep .
}

keeps_settings() {
	echo 'scope = "all"' >"$work/root/etc/corral.toml" && staged install && staged uninstall &&
		grep -x 'scope = "all"' "$work/root/etc/corral.toml"
}

packages_build() {
	local files
	make -s deb && files=$(for package in build/deb/*.deb; do dpkg-deb --contents "$package"; done) &&
		grep -q '/usr/src/corral-.*/dkms.conf$' <<<"$files" && grep -q '/usr/bin/corralctl$' <<<"$files" &&
		grep -q '/usr/share/doc/corral/html/index.html$' <<<"$files" && ! grep testbed <<<"$files" | grep -v /usr/share/doc/
}

# No command of a user's make names a developer's tool.
builds_only_the_product() {
	local commands
	commands=$(make -n tools) && grep -q corralctl <<<"$commands" &&
		! grep -E 'bench|testbed|--workspace|--examples|tools/(dev|env|vm)' <<<"$commands" &&
		! cargo tree --locked --manifest-path tools/Cargo.toml --edges normal,build \
			-p corralctl -p corral-jobs -p corral_omp | grep tools/dev
}

# No function of an installed module takes more than 0xa00 bytes, 2.5 KB, of the 16 KB stack. A
# frame that is probed page by page shows as steps of 0x1000.
frames_are_small() {
	local installed
	mapfile -t installed < <(find "$modules" -maxdepth 1 -name '*.ko' ! -name 'corral_test*' ! -name '*kunit*')
	objdump -dC --no-show-raw-insn "${installed[@]}" | awk -F '[ \t,]+' '
		/^[0-9a-f]+ </ { name = $0 }
		$3 == "sub" && $5 == "%rsp" && $4 ~ /^\$0x/ && $4 !~ /^\$0xffffffff/ {
			frames++
			if (sprintf("%8s", substr($4, 4)) > sprintf("%8s", "a00")) { print name, $4; large++ }
		}
		END { exit large || !frames }'
}

# objtool warns of a function that has no room for a prefix within its 512 bytes.
symbols_are_short() { nm "$modules"/*.ko | awk 'length($NF) > 511 { print; long++ } END { exit long || !NR }'; }

# crates_in MODULE: those of the algorithms and the shipped plugins of which it has code.
crates_in() {
	nm -C "$modules/$1.ko" | grep -owFf <(basename -a rust/algorithms rust/plugins/* | sed 's/^/corral_/') |
		sort -u | xargs
}

policies_are_in_their_modules() {
	is '' crates_in corral && is 'corral_algorithms corral_fair' crates_in corral_fair
}

tutorial_shows_the_samples() {
	sed -n '/^\.\. code-block:: rust/,/^[^ ]/{/^[^ ]/!p}' Documentation/develop/writing-a-plugin.rst |
		sed 's/^    //' | diff -B - <(cat samples/partition/partition.rs samples/isolate/isolate.rs)
}

# build_sample SAMPLE NAME CORRAL [TARGET]: builds a copy of the sample as corral_NAME, which
# also calls one of the shared algorithms.
build_sample() {
	cp -rL "samples/$1" "$work/$2" &&
		sed -i "s/corral_$1/corral_$2/" "$work/$2"/{Kbuild,"$1.rs"} &&
		sed -i '/fn decide/,$s/^        Ok(())$/corral_algorithms::busy::BusyTracker::default().update(view).map(drop)/' \
			"$work/$2/$1.rs" && grep -q BusyTracker "$work/$2/$1.rs" &&
		make -s -C "$work/$2" CORRAL="$3" "${@:4}"
}

# Beside a build, the service waits and takes much less than with no plugin. The build pays for it.
isolation_helps_a_service() {
	local sim=("$work/apart/build/sim" --json --cores 4 --smt --seconds 10
		--programs samples/programs/services.csv --workloads samples/programs/mixes.csv)
	build_sample isolate apart "$PWD/$modules" &&
		{ "${sim[@]}" --policy none && "${sim[@]}" --set service=db --set cores=2; } |
		jq -es 'map(.workloads[0].apps) as [[$db, $build], [$isolated, $demoted]]
			| $isolated.cpus == "0-3" and $demoted.cpus == "4-7" and $isolated.requests == $db.requests
			and $isolated.latency_us.p99 < 0.7 * $db.latency_us.p99
			and $isolated.wait_us.mean < 0.1 * $db.wait_us.mean and $demoted.throughput < $build.throughput'
}

# The copy's policy is its simulator's default, has its parameters, and beats no partitioning.
outside_simulator() {
	local sim=("$work/outside/build/sim" --json
		--profiles samples/profiles/synthetic.csv --workloads samples/profiles/mixes.csv)
	build_sample partition outside "$PWD/$modules" &&
		{ "${sim[@]}" && "${sim[@]}" --set flood_mbps=1000000 && "${sim[@]}" --policy none; } |
		jq -es '.[0].workloads[0].policies[0].stats.partitions == 8 and .[0].policy == "outside"
			and .[0].mean.unfairness < .[2].mean.unfairness and .[1].mean == .[2].mean'
}

# in_guest PATTERN MODULE: runs the tests of outside-guest that have PATTERN in their names.
in_guest() {
	local output
	output=$(tools/vm/run --no-build --lockstep --append rcupdate.rcu_expedited=1 --silence 900 \
		--module "$2" tests/host/outside-guest "$1") && [[ $output == *'ok - '* ]] || ! echo "$output"
}

stale_plugin_is_refused() {
	# Another version of Corral: the same but for one comment.
	mkdir "$work/other" && cp -r Kbuild Makefile rust samples tools "$work/other" &&
		echo '// Changed.' >>"$work/other/rust/policy/view.rs" &&
		make -s -C "$work/other" modules KDIR="$kernel/build" &&
		build_sample partition stale "$work/other/build/modules" modules &&
		in_guest stale "$work/stale/build/corral_stale.ko"
}

check "build: no kernel" stops_with d 'not a configured kernel; install'
check "build: old kernel" stops_with 's/x86 7\.[0-9]*/x86 6.12/' 'is Linux 6.12*needs one of 7.2 7.3'
check "build: kernel without Rust" stops_with '/^CONFIG_RUST=/d' 'without CONFIG_RUST; use'
check "build: other rustc" stops_with 's/"rustc 1\./"rustc 0./' "built by 'rustc 0.*install that"
check "build: no Rust metadata" stops_with '' 'lacks the Rust metadata*install'
check "build: no source for the metadata" names_the_source
check "build: another version's source" refuses_other_source
check "build: make builds only the product" builds_only_the_product
check "build: make install" installs
check "build: make uninstall" uninstalls
check "build: both keep the operator's settings" keeps_settings
check "build: stack frames are small" frames_are_small
check "build: symbols are short" symbols_are_short
check "build: a policy's code is in its own module" policies_are_in_their_modules
check "build: the tutorial's code is the samples'" tutorial_shows_the_samples
check "build: a copy of the sample builds a module and a simulator" outside_simulator
check "build: that module runs on Debian's kernel" in_guest outside "$work/outside/build/corral_outside.ko"
check "build: a copy of the second sample helps a service in its simulator" isolation_helps_a_service
if is_full; then
	check "build: a module for another version is refused" stale_plugin_is_refused
	check "build: make deb" packages_build
fi
finish
