#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Building: wrong kernels, installing, and plugins outside the tree.
. tests/host/lib.sh

kernel=$(tools/env/kernel stock) || exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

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

installs() {
	make -s guest KERNEL=stock &&
		make -s install KDIR="$kernel/build" OUT=build/stock DESTDIR="$work/root" CONFIG_MODULE_SIG_ALL= &&
		ls "$work"/root/lib/modules/*/updates/corral{,_elastic}.ko* "$work"/root/usr/local/lib/corral/*.so &&
		"$work/root/usr/local/bin/corralctl" --version
}

# No function of an installed module takes more than 0xa00 bytes, 2.5 KB, of the 16 KB stack. A
# frame that is probed page by page shows as steps of 0x1000.
frames_are_small() {
	local modules
	mapfile -t modules < <(find build/stock -maxdepth 1 -name '*.ko' ! -name 'corral_test*' ! -name '*kunit*')
	objdump -dC --no-show-raw-insn "${modules[@]}" | awk -F '[ \t,]+' '
		/^[0-9a-f]+ </ { name = $0 }
		$3 == "sub" && $5 == "%rsp" && $4 ~ /^\$0x/ && $4 !~ /^\$0xffffffff/ {
			frames++
			if (sprintf("%8s", substr($4, 4)) > sprintf("%8s", "a00")) { print name, $4; large++ }
		}
		END { exit large || !frames }'
}

tutorial_shows_the_sample() {
	sed -n '/^\.\. code-block:: rust/,/^[^ ]/{/^[^ ]/!p}' Documentation/writing-a-plugin.rst |
		sed 's/^    //' | diff -B - samples/partition/partition.rs
}

# build_sample NAME CORRAL [TARGET]: builds a copy of the sample as corral_NAME.
build_sample() {
	cp -r samples/partition "$work/$1" &&
		sed -i "s/corral_partition/corral_$1/" "$work/$1"/{Kbuild,partition.rs} &&
		make -s -C "$work/$1" CORRAL="$2" "${@:3}"
}

# The copy's policy is its simulator's default, has its parameters, and beats no partitioning.
outside_simulator() {
	local sim=("$work/outside/build/sim" --json
		--profiles samples/profiles/synthetic.csv --workloads samples/profiles/mixes.csv)
	build_sample outside "$PWD/build/stock" &&
		{ "${sim[@]}" && "${sim[@]}" --set flood_mbps=1000000 && "${sim[@]}" --policy none; } |
		jq -es '.[0].workloads[0].policies[0].stats.partitions == 8 and .[0].policy == "outside"
			and .[0].mean.unfairness < .[2].mean.unfairness and .[1].mean == .[2].mean'
}

outside_plugins() {
	# Another version of Corral: the same but for one comment.
	mkdir "$work/other" && cp -r Kbuild Makefile rust samples tools "$work/other" &&
		echo '// Changed.' >>"$work/other/rust/policy/view.rs" &&
		make -s -C "$work/other" modules KDIR="$kernel/build" &&
		build_sample stale "$work/other/build/modules" modules &&
		tools/vm/run --module "$work/stale/build/corral_stale.ko" \
			--module "$work/outside/build/corral_outside.ko" tests/host/outside-guest
}

check "build: no kernel" stops_with d 'not a configured kernel; install'
check "build: old kernel" stops_with 's/x86 7\.3/x86 6.12/' 'is Linux 6.12*needs 7.3'
check "build: kernel without Rust" stops_with '/^CONFIG_RUST=/d' 'without CONFIG_RUST; use'
check "build: other rustc" stops_with 's/"rustc 1\./"rustc 0./' "built by 'rustc 0.*install that"
check "build: no Rust metadata" stops_with '' 'lacks the Rust metadata*install'
check "build: make install" installs
check "build: stack frames are small" frames_are_small
check "build: the tutorial's code is the sample's" tutorial_shows_the_sample
check "build: a copy of the sample builds a module and a simulator" outside_simulator
check "build: that module runs on Debian's kernel, and a stale one is refused" outside_plugins
finish
