// SPDX-License-Identifier: GPL-2.0

use super::*;
use crate::fixtures::{example, example_with_service, HOSTILE};
use crate::results::{Outcome, Step};

fn parsed(results: &Results) -> serde_json::Value {
    serde_json::from_str(&json(results)).unwrap()
}

/// Spaces and line ends in `report` count as one space.
fn assert_has(report: &str, pieces: &[&str]) {
    let words = Vec::from_iter(report.split_whitespace()).join(" ");
    for piece in pieces {
        assert!(words.contains(piece), "{piece} is not in {report}");
    }
}

#[test]
fn the_advice_comes_before_the_evidence() {
    let (text, page) = (text(&example()), html(&example()));
    assert!(text.lines().next().unwrap().contains(" is a trade-off: "));
    assert!(page.find("is a trade-off").unwrap() < page.find("<svg").unwrap());
    let conditions = ["2001-09-09 01:46 UTC", "db7, CPUs", "measured; repeats: 3"];
    assert_has(&text, &conditions);
    assert_has(&page, &conditions);
    assert_has(&page, &["whisker\"></i>95% confidence interval"]);
    let rows = [
        "a stock 3.63 [0.914, 14.4] 2.00 0.50 -",
        "unfairness stock 3.00 [3.00, 3.00]",
        "-66.2% [-67.2%, -65.3%] better",
        "+0.0% [-2.4%, +2.5%] not significant",
    ];
    assert_has(&text, &rows);
}

#[test]
fn no_metric_repeats_another() {
    let mut results = example();
    assert!(!text(&results).contains("ANTT") && !text(&results).contains("speedup"));
    results.workload.programs.truncate(1);
    let is_kept = |step| !matches!(step, Step::Alone(1) | Step::Small(1));
    results.trials.retain(|trial| is_kept(trial.step));
    let reports = (text(&results) + &html(&results)).to_lowercase();
    assert!(!reports.contains("throughput") && !reports.contains("unfairness"));
    assert_eq!(parsed(&results)["variants"][0]["antt"]["value"], 2.0);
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
    let page = page.replace("xmlns=\"http://www.w3.org/2000/svg\"", "");
    for forbidden in ["<script", "\x1b", "http:", "https:", "href", "src=", "NaN"] {
        assert!(!page.contains(forbidden), "{forbidden}");
    }
    assert_eq!(page.matches("<svg").count(), 2 + 2);
    assert_eq!(parsed(&results)["programs"][1]["name"], HOSTILE);
}

#[test]
fn long_names_keep_both_ends_in_a_plot() {
    let mut results = example();
    results.workload.variants[1].name = "é".repeat(60) + "20ms";
    assert_has(&html(&results), &["> éééééééééééé…éééééééé20ms </text>"]);
}

#[test]
fn json_has_every_run() {
    let report = parsed(&example());
    assert_eq!(report["version"], 1);
    assert_eq!(report["variants"][1]["antt"]["verdict"], "better");
    assert_eq!(report["trials"].as_array().unwrap().len(), 18);
    let run = serde_json::json!({ "wall_s": 4.0, "cpu_s": 2.0, "waiting_s": null });
    assert_eq!(report["trials"][4]["programs"][0]["runs"][1], run);
}

#[test]
fn each_report_has_the_latency_beside_the_throughput() {
    let results = example_with_service();
    let (text, page, report) = (text(&results), html(&results), parsed(&results));
    let rows = [
        "p50 latency (alone) 0.100 [0.100, 0.100]",
        "p99 latency stock 8.00 [8.00, 8.00]",
        "2.00 [1.90, 2.10] -75.0% [-76.2%, -73.7%] better",
        "throughput (STP) stock 0.667 [0.667, 0.667]",
    ];
    assert_has(&text, &rows);
    let cells = [
        "<td>8.00 [8.00, 8.00]</td>",
        "<td>0.667 [0.667, 0.667]</td>",
        "<td>p99</td> <td>8.00 ms</td><td>4.00 16.0</td>",
    ];
    assert_has(&page, &cells);
    assert_eq!(page.matches("<svg").count(), 2 + 2 + 2);
    assert!(!page.contains("<script") && !(page + &text).contains('\x1b'));
    let p99 = &report["variants"][1]["latency_ms"]["p99"];
    assert_eq!(p99["verdict"], "better");
    let alone = report["service"]["latency_alone_ms"]["p99"]["value"].as_f64();
    assert!((alone.unwrap() - 0.2).abs() < 1e-9);
    let run = &report["trials"][5]["load_runs"][1];
    assert_eq!(run["latency_ms"]["p99"], 16.0);
}

#[test]
fn without_a_service_no_report_has_a_latency() {
    let results = example();
    assert!(!(text(&results) + &html(&results)).contains("latency"));
    let report = parsed(&results);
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
        let stock = &parsed(&results)["variants"][0];
        assert_eq!(stock["latency_ms"]["p50"].is_null(), finished <= 5);
    }
}

#[test]
fn a_comparison_can_be_reported_wherever_it_stops() {
    for finished in 0..18 {
        let mut results = example();
        results.host.small_cpus = "1".parse().unwrap();
        results.outcome = Outcome::Failed("<b>".into());
        results.trials.truncate(finished + 1);
        results.trials[finished].is_complete = false;
        results.trials[finished].runs[0].clear();
        let mixes = finished / 6 * 2 + usize::from(finished % 6 == 5);
        for report in [text(&results), html(&results)] {
            assert!(report.contains(&format!("failure after {mixes} of 6 mixes")));
            assert!(!report.contains("NaN"), "{report}");
        }
        assert!(html(&results).contains("<pre>&lt;b&gt;\n</pre>"));
        assert_eq!(parsed(&results)["status"], "failed");
    }
}
