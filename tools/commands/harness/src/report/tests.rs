// SPDX-License-Identifier: GPL-2.0

use super::*;
use crate::figures::tests::{example, example_with_service, HOSTILE};
use crate::results::Outcome;

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn the_text_has_the_figures_and_the_verdicts() {
    let text = words(&text(&example()));
    for expected in [
        "w: measured on",
        "a stock 2.000 [2.000, 2.000] 3.634 0.50 -",
        "ANTT stock 4.000 [4.000, 4.000]",
        "against stock: better in unfairness, ANTT; undecided in STP.",
    ] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
}

#[test]
fn a_variant_with_its_own_environment_is_not_credited_to_its_plugin() {
    let mut results = example();
    let is_noted = |results: &Results| text(results).contains("not its plugins' alone");
    assert!(is_noted(&results));
    results.workload.variants[1].environment.clear();
    assert!(!is_noted(&results));
}

#[test]
fn names_stay_text() {
    let results = example();
    let (text, page) = (text(&results), html(&results));
    assert!(text.contains("<script>\\u{1b}[2J\\n&") && !text.contains('\x1b'));
    assert!(page.contains("&lt;script&gt;\\u{1b}[2J\\n&amp;"));
    for forbidden in ["<script", "\x1b", "http:", "https:", "href", "src=", "NaN"] {
        assert!(!page.contains(forbidden), "{forbidden}");
    }
    assert_eq!(page.matches("<svg").count(), 3 + 2);
    assert_eq!(json(&results)["programs"][1]["name"], HOSTILE);
}

#[test]
fn json_has_every_run() {
    let report = json(&example());
    assert_eq!(report["version"], 1);
    assert_eq!(report["variants"][1]["antt"]["verdict"], "better");
    assert_eq!(report["trials"].as_array().unwrap().len(), 18);
    let run = serde_json::json!({ "wall_s": 4.0, "cpu_s": 2.0, "waiting_s": null });
    assert_eq!(report["trials"][4]["programs"][0]["runs"][1], run);
}

#[test]
fn each_report_has_the_latency_beside_the_throughput() {
    let results = example_with_service();
    let (text, page, report) = (words(&text(&results)), html(&results), json(&results));
    for expected in [
        "VARIANT P50 MS P99 MS BATCH STP",
        "& alone 0.100 [0.100, 0.100] 0.200 [0.200, 0.200] -",
        "stock 0.200 [0.200, 0.200] 8.000 [8.000, 8.000] 0.667 [0.667, 0.667]",
        "2.000 [1.904, 2.101] x 0.250 [0.238, 0.263] better",
        "better in p99 latency, unfairness, ANTT; undecided in p50 latency, STP.",
    ] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
    assert!(page.contains("<td>8.000 [8.000, 8.000]</td><td>0.667 [0.667, 0.667]</td>"));
    assert!(page.contains("<td>p99</td><td>8.000</td><td>4.000 16.000</td>"));
    assert_eq!(page.matches("<svg").count(), 2 + 3 + 2);
    assert!(!page.contains("<script") && !(page + &text).contains('\x1b'));
    assert_eq!(
        report["variants"][1]["latency_ms"]["p99"]["verdict"],
        "better"
    );
    let alone = report["service"]["latency_alone_ms"]["p99"]["value"].as_f64();
    assert!((alone.unwrap() - 0.2).abs() < 1e-9);
    assert_eq!(
        report["trials"][5]["load_runs"][1]["latency_ms"]["p99"],
        16.0
    );
}

#[test]
fn without_a_service_no_report_has_a_latency() {
    let results = example();
    assert!(!(text(&results) + &html(&results)).contains("latency"));
    let report = json(&results);
    assert!(report["service"].is_null() && report["variants"][0]["latency_ms"].is_null());
}

#[test]
fn a_service_can_be_reported_wherever_it_stops() {
    for finished in 0..21 {
        let mut results = example_with_service();
        results.trials.truncate(finished + 1);
        results.trials[finished].is_complete = false;
        results.trials[finished].load.clear();
        assert_eq!(results.has_runs(), finished > 0);
        assert!(!(text(&results) + &html(&results)).contains("NaN"));
        let stock = &json(&results)["variants"][0];
        assert_eq!(stock["latency_ms"]["p50"].is_null(), finished <= 5);
    }
}

#[test]
fn a_comparison_can_be_reported_wherever_it_stops() {
    for finished in 0..18 {
        let mut results = example();
        results.facts.small_cpus = "1".parse().unwrap();
        results.ending = Outcome::Failed("<b>".into());
        results.trials.truncate(finished + 1);
        results.trials[finished].is_complete = false;
        results.trials[finished].runs[0].clear();
        let mixes = finished / 6 * 2 + usize::from(finished % 6 == 5);
        for report in [text(&results), html(&results)] {
            assert!(report.contains(&format!("failure after {mixes} of 6 mixes")));
            assert!(!report.contains("NaN"), "{report}");
        }
        assert!(html(&results).contains("<pre>&lt;b&gt;</pre>"));
        assert_eq!(json(&results)["status"], "failed");
    }
}
