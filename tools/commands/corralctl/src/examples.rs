// SPDX-License-Identifier: GPL-2.0

//! The examples at the end of each `--help`, which the man pages repeat.

pub(crate) const OVERVIEW: &str = "Examples:
  corralctl doctor                    # what can this machine do?
  sudo corralctl use elastic          # load a plugin
  sudo corralctl attach db.service    # give it something to manage
  sudo corralctl top                  # watch
  sudo corralctl off                  # undo it all";

pub(crate) const DOCTOR: &str = "Examples:
  corralctl doctor
  corralctl doctor --json | jq -r .recommended.plugin
  sudo corralctl doctor --selftest";

pub(crate) const USE: &str = "Examples:
  sudo corralctl use elastic max_threads=6
  sudo corralctl use lfoc                   # elastic runs on beside it
  sudo corralctl use dino lfoc period_ms=250
  sudo corralctl use hsp estimator=model model=@speedup.model";

pub(crate) const OFF: &str = "Examples:
  sudo corralctl off
  sudo corralctl off lfoc
  sudo corralctl off --unload";

pub(crate) const ATTACH: &str = "Examples:
  sudo corralctl attach 4711             # with its future children
  sudo corralctl attach db.service       # running or not
  sudo corralctl attach worker@.service  # each instance on its own
  sudo corralctl attach '/batch/*'       # each child cgroup on its own
  sudo corralctl attach --borrow backup.service";

pub(crate) const EXCLUDE: &str = "Examples:
  sudo corralctl exclude ssh.service
  sudo corralctl exclude /user.slice 4711";

pub(crate) const DETACH: &str = "Examples:
  sudo corralctl detach db.service 4711
  sudo corralctl status                  # what is left";

pub(crate) const APPLY: &str = "Examples:
  corralctl apply --check new.toml
  sudo corralctl apply";

pub(crate) const CONFIG: &str = "Examples:
  sudo corralctl config
  sudo corralctl config --output /etc/corral.toml   # keep it for each boot";

pub(crate) const RUN: &str = "Examples:
  sudo corralctl run -- make -j64
  sudo corralctl run -- primecount 1e15
  sudo corralctl run --threads 8 --aid dynamic -- ./solver input.dat";

pub(crate) const BATCH: &str = "Examples:
  sudo corralctl batch jobs.txt --status statuses.json
  seq -f './solver %g' 1000 | sudo corralctl batch --quiet -";

pub(crate) const FIT: &str = "Examples:
  corral-cc --corral-train -O2 -o solver solver.c
  for size in 100 200 400; do CORRAL_BEACON_LOG=times ./solver $size; done
  corralctl fit times --output solver.model";

pub(crate) const STATUS: &str = "Examples:
  corralctl status
  sudo corralctl status --json | jq '.applications[].name'";

pub(crate) const SIM: &str = "Examples:
  corralctl sim --profiles profiles.csv --workloads mixes.csv --policy lfoc
  corralctl sim --sf-traces traces.csv --workloads mixes.csv \\
      --big 2 --small 2 --policy hsp";

pub(crate) const PROFILE: &str = "Examples:
  sudo corralctl profile --name solver -- ./solver input.dat";

pub(crate) const TRAIN: &str = "Examples:
  sudo corralctl train 'xz -kf big.tar' './solver input.dat'
  sudo corralctl train --commands programs.txt --load";

pub(crate) const RECORD: &str = "Examples:
  sudo corralctl record --seconds 30
  sudo corralctl record -o solver.rec -- ./solver input.dat";

pub(crate) const REPLAY: &str = "Examples:
  corralctl replay corral.rec
  corralctl replay corral.rec --set max_threads=4 --summary";
