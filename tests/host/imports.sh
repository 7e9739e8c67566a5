#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0
# Who may import whom: among the crates of rust/, and among the layers of corral.ko.
# needs: nothing
# seconds: 2
. tests/host/lib.sh

# check_with CHECK FILE CODE: checks a small tree in which FILE ends with CODE.
check_with() {
	rm -rf "${work:?}"/*
	mkdir -p "$work"/{algorithms,policy,plugins/{dc,fair},corral/{top,middle}}
	# shellcheck disable=SC2016 # The backticks are Markdown.
	printf '//! | `%s` | A layer. |\n' top middle bottom >"$work/corral/lib.rs"
	echo 'mod bottom; mod middle; mod top; pub use top::Top;' >>"$work/corral/lib.rs"
	echo "$3" >>"$work/$2"
	tests/host/check-imports "$1" "$work"
}

# refuses CHECK FILE CODE MESSAGE
refuses() { complains "$2:$4" check_with "${@:1:3}"; }

finds_crates() {
	check_with crates plugins/fair/lib.rs 'use corral_algorithms::learn; // Unlike corral_dc::Dc.' &&
		refuses crates plugins/fair/lib.rs 'use corral_dc as dc;' '1: may not use corral_dc' &&
		refuses crates plugins/fair/lib.rs '#[path = "../dc/lib.rs"] mod dc;' '1: includes' &&
		refuses crates plugins/fair/lib.rs 'fn f() { ::kernel::pr_info!(""); }' '1: may not use kernel' &&
		refuses crates algorithms/learn.rs 'use corral_fair::Fair;' '1: may not use corral_fair' &&
		refuses crates policy/view.rs 'use corral_algorithms::Class;' '1: may not use corral_algorithms' &&
		refuses crates corral/top.rs 'extern crate corral_algorithms;' '1: may not use corral_algorithms'
}

finds_layers() {
	local code
	check_with layers corral/middle/part.rs 'use {super::top, crate::{bottom::{top, x}, middle::y}};' &&
		check_with layers corral/middle.rs 'mod inner { use super::top; } /* crate::top */' &&
		refuses layers corral/middle/part.rs 'use super::super::top;' '1: middle may not use top' &&
		refuses layers corral/lib.rs 'mod other;' ' other is not in the table' || return
	for code in 'use crate::{bottom::{x, y}, top::z};' 'fn f() { crate::top::f() }' 'use super::top;' \
		'use crate::Top;' 'mod inner { use super::super::{bottom, top}; }'; do
		refuses layers corral/middle.rs "$code" '1: middle may not use top' || return
	done
}

check "imports: crates" tests/host/check-imports crates
check "imports: the layers of corral.ko" tests/host/check-imports layers
check "imports: a forbidden crate is found" finds_crates
check "imports: a forbidden layer is found" finds_layers
finish
