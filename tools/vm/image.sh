# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Assembles what a guest boots from. Modules and tools are copied, so that a
# build on the host cannot change them under a running guest.

# In the order of their dependencies. The debug kernel has them built in.
BOOT_MODULES=(netfs 9pnet 9pnet_virtio 9p)

# make_initramfs KERNEL_FOLDER WORK
make_initramfs() {
	local tree=$2/initramfs module number=0
	mkdir -p "$tree"/{bin,modules}
	cp /usr/bin/busybox "$tree/bin/"
	cp "${checkout:?}/tools/vm/guest/init" "$tree/"
	if [[ -e $1/modules ]]; then
		for module in "${BOOT_MODULES[@]}"; do
			find "$1/modules/kernel"/{fs,net} -name "$module.ko.xz" -exec xz -dc {} + \
				>"$tree/modules/$number-$module.ko"
			number=$((number + 1))
		done
	fi
	printf '%s\n' "$checkout" "$(realpath -e "$checkout/../shared" 2>/dev/null)" >"$tree/paths"
	# A lockstep guest repeats itself only if its input does, to the byte.
	find "$tree" -exec touch -d @0 {} +
	(cd "$tree" && find . | sort | cpio --quiet --reproducible -o -H newc -R 0:0) >"$2/initramfs.cpio"
}

# stage_modules RELEASE PAYLOAD BUILD_FOLDER [MODULE...]: a later module replaces an earlier.
stage_modules() {
	local release=$1 payload=$2 built=() module name
	local folder=$payload/lib/modules/$release
	[[ ! -d $3 ]] || mapfile -t built < <(find "$3" -name '*.ko')
	mkdir -p "$folder/updates"
	for module in "${built[@]}" "${@:4}"; do
		name=$(modinfo -F name "$module" 2>/dev/null) || name=''
		[[ -n $name ]] || die_with_status "$RUNNER_FAILED" "${module##*/} is not a kernel module"
		cp "$module" "$folder/updates/$name.ko"
		# Debug information is most of a module's size, and so of the time that it takes to load.
		[[ $module != "$3"/* ]] || objcopy --strip-debug "$folder/updates/$name.ko"
	done
	touch "$folder"/modules.{order,builtin,builtin.modinfo}
	depmod -b "$payload" "$release"
	# The guest sees /usr read-only, so it cannot make this mount point itself.
	mkdir -p /usr/lib/modules
}

# stage_tools PAYLOAD
stage_tools() {
	mkdir -p "$1/bin"
	[[ ! -d $checkout/build/bin ]] || cp -RL "$checkout/build/bin/." "$1/bin/"
	cp "$checkout/tools/vm/guest/supervise" "$1/"
	chmod -R a+rX "$1"
}
