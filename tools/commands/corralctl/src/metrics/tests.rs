// SPDX-License-Identifier: GPL-2.0

use super::*;
use crate::snapshot::samples::{application, desktop, manual, HOSTILE};
use serde_json::{json, Value};
use std::{collections::HashSet, fs};

fn text(snapshot: &Snapshot) -> String {
    families::of(Some(snapshot), true).to_string()
}

#[test]
fn without_the_module_there_is_one_sample() {
    let text = families::of(None, true).to_string();
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    assert_eq!(Vec::from_iter(samples), ["corral_up 0"]);
}

#[test]
fn figures_come_in_base_units_and_unknown_ones_are_absent() {
    let text = text(&desktop());
    let backup = r#"id="2",name="/system.slice/backup.service""#;
    for expected in [
        "corral_up 1",
        r#"corral_state{state="running"} 1"#,
        r#"corral_state{state="failed"} 0"#,
        r#"corral_feature{feature="thread_director",state="unavailable"} 1"#,
        r#"corral_feature{feature="counters",state="native"} 0"#,
        r#"corral_events_total{event="dropped_caps"} 3"#,
        r#"corral_plugin_active{plugin="lfoc"} 1"#,
        r#"corral_plugin_decisions_total{plugin="hsp"} 90"#,
        r#"corral_plugin_statistic{plugin="hsp",statistic="moves"} 7"#,
        r#"corral_group_cpus{group="0",core_type="mixed",node="0",socket="0",cache="0"} 4"#,
        r#"corral_application_speedup_ratio{id="1",name="solver"} 2.62"#,
        r#"corral_application_cpus{id="1",name="solver"} 3"#,
        r#"corral_application_moves_total{id="1",name="solver"} 7"#,
        r#"corral_application_cache_ways{id="1",name="solver",cache="0"} 9"#,
        &format!("corral_application_bandwidth_bytes_per_second{{{backup}}} 1900000000"),
    ] {
        assert!(text.lines().any(|line| line == expected), "{expected}");
    }
    assert_eq!(text.matches("speedup_ratio{").count(), 1);
    let brief = families::of(Some(&desktop()), false).to_string();
    assert!(brief.contains("corral_applications 3") && !brief.contains("solver"));
}

#[test]
fn every_series_is_unique_and_follows_its_help_and_type() {
    let mut snapshot = desktop();
    let namesakes = [4, 5].map(|id| application(id, HOSTILE));
    snapshot.applications.extend(namesakes);
    let text = text(&snapshot);
    let (mut seen, mut family) = (HashSet::new(), "");
    for line in text.lines() {
        match Vec::from_iter(line.splitn(4, ' '))[..] {
            ["#", "HELP", name, _] => assert!(seen.insert(line.split_at(7 + name.len()).0)),
            ["#", "TYPE", name, kind] => {
                assert!(seen.contains(format!("# HELP {name}").as_str()));
                assert_eq!(kind == "counter", name.ends_with("_total"), "{line}");
                family = name;
            }
            _ => {
                let (series, value) = line.rsplit_once(' ').unwrap();
                assert_eq!(series.split('{').next(), Some(family));
                assert!(seen.insert(series), "{line}");
                assert!(value.parse::<f64>().is_ok(), "{line}");
            }
        }
    }
    let expected = r#"threads{id="5",name="é\\u{1b}[2J\n\\u{9b}\\u{202e}\\\"}漢字"} 1"#;
    assert!(text.contains(expected), "{text}");
}

#[test]
fn the_manual_lists_every_metric() {
    let manual = manual();
    for family in text(&desktop()).split("# TYPE corral_").skip(1) {
        let name = family.split(' ').next().unwrap();
        let name = name.strip_prefix("application_").unwrap_or(name);
        assert!(manual.contains(&format!("\n``{name}``")), "{name}");
    }
}

#[test]
fn json_has_the_same_samples() {
    let json = ascii_json(&families::of(Some(&desktop()), true));
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["version"], 1);
    assert_eq!(json["metrics"][1]["name"], "corral_state");
    let running = json!({"labels": {"state": "running"}, "value": 1});
    assert_eq!(json["metrics"][1]["samples"][1], running);
}

#[test]
fn a_file_is_replaced_and_not_rewritten() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("corral.prom");
    save(&path, "corral_up 0".into()).unwrap();
    let old = fs::File::open(&path).unwrap();
    save(&path, "corral_up 1".into()).unwrap();
    assert_eq!(std::io::read_to_string(old).unwrap(), "corral_up 0\n");
    assert_eq!(fs::read_to_string(&path).unwrap(), "corral_up 1\n");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}
