// SPDX-License-Identifier: GPL-2.0

//! The report as one page, with no script and nothing to fetch.

use super::tables::{self, label, Table};
use super::{plot::plots, prose};
use crate::figures::Metric;
use crate::results::{Outcome, Results};
use corral_io::escape::xml;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 sans-serif; color: #222; background: #fff; max-width: 1000px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
h2 { margin-top: 1.6em; font-size: 1.2em }
p { margin: .4em 0 }
pre { white-space: pre-wrap; background: #fdf1dc; padding: .7em }
.finding { font-weight: bold }
.note { color: #555 }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .2em 1.4em .2em 0;
  border-bottom: 1px solid #e4e4e4 }
th::first-letter { text-transform: uppercase }
figure { display: inline-block; width: 480px; max-width: 100%; margin: .6em 16px .6em 0 }
figcaption { margin-bottom: .3em; font-weight: bold }
summary { margin-top: 1.6em; cursor: pointer }
svg { font-size: 12px }
.grid { stroke: #ddd }
.tick { fill: #555; text-anchor: middle }
.interval { stroke: #222; fill: none }
</style>
"#;

const METHOD: &str = "<h2>How to read this</h2>
<p>A program's <b>slowdown</b> is its time in the mix over its time alone. <b>Unfairness</b> is
the highest slowdown over the lowest. <b>STP</b>, the system throughput, is the sum of the
inverse slowdowns. <b>ANTT</b> is the mean slowdown. The <b>aggregate speedup</b> sums what each
program gains over running alone on small cores. <b>CPUs</b> is the mean number in use, and
<b>waiting</b> the share of the time with a thread on a run queue.</p>
<p>In a mix, a program that finishes starts again, which keeps the load constant. Brackets and
whiskers are 95% intervals over the repeats. A variant is compared with stock Linux within each
repeat, so it can be better or worse where the whiskers overlap. A difference within the noise
is <b>undecided</b>. The verdicts have Holm's correction for their number, so they take more
than an interval that excludes no change.</p>
";

const SERVICE_METHOD: &str = "<p>The service's <b>latency</b> is as its load generator printed it:
the geometric mean of a percentile over the generator's runs. The generator restarts as the programs
do. Neither it nor the service counts in STP, ANTT or unfairness.</p>
";

pub fn html(results: &Results) -> String {
    let title = xml(&format!("Corral: {}", results.workload.title));
    let mut page = format!("{HEAD}<title>{title}</title>\n</head>\n<body>\n<h1>{title}</h1>\n");
    page += &paragraphs("setting", prose::setting(results));
    if let Outcome::Failed(reason) = &results.ending {
        page += &format!("<pre>{}</pre>\n", xml(reason));
    }
    page += &paragraphs("finding", prose::conclusions(results));
    page += &paragraphs("note", prose::notes(results));
    let has_service = results.workload.service.is_some();
    if has_service {
        page += &section(&tables::service(results), "");
    }
    if results.has_figures() {
        page += &section(&tables::metrics(results), &metric_plots(results));
        page += &section(&tables::slowdowns(results), &slowdown_plots(results));
    }
    for table in [tables::alone, tables::commands, tables::variants] {
        page += &section(&table(results), "");
    }
    page += METHOD;
    if has_service {
        page += SERVICE_METHOD;
        page += &folded(&tables::load_runs(results));
    }
    page + &folded(&tables::runs(results)) + "</body>\n</html>\n"
}

fn metric_plots(results: &Results) -> String {
    String::from_iter(results.mix_metrics().into_iter().map(|metric| {
        let best = if metric.is_better_higher() {
            "higher"
        } else {
            "lower"
        };
        let label = metric.label(&results.workload);
        plots(results, &[(format!("{label} ({best} is better)"), metric)])
    }))
}

fn slowdown_plots(results: &Results) -> String {
    let programs = results.workload.programs.iter().enumerate();
    let caption = |program| format!("slowdown of {}", label(program));
    let metrics = programs.map(|(index, it)| (caption(it), Metric::Slowdown(index)));
    plots(results, &Vec::from_iter(metrics))
}

fn paragraphs(class: &str, lines: Vec<String>) -> String {
    let paragraph = |line: &String| format!("<p class=\"{class}\">{}</p>\n", xml(line));
    lines.iter().map(paragraph).collect()
}

fn section(content: &Table, plots: &str) -> String {
    format!("<h2>{}</h2>\n{plots}{}", content.title, table(content))
}

fn folded(content: &Table) -> String {
    let (title, table) = (content.title, table(content));
    format!("<details><summary>{title}</summary>\n{table}</details>\n")
}

fn table(table: &Table) -> String {
    let mut rows = row("th", &table.heads);
    rows.extend(table.rows.iter().map(|cells| row("td", cells)));
    format!("<div class=\"table\"><table>\n{rows}</table></div>\n")
}

fn row(tag: &str, cells: &[impl AsRef<str>]) -> String {
    let cells = cells
        .iter()
        .map(|it| format!("<{tag}>{}</{tag}>", xml(it.as_ref())));
    format!("<tr>{}</tr>\n", String::from_iter(cells))
}
