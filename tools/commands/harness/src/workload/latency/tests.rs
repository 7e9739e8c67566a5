// SPDX-License-Identifier: GPL-2.0

use super::*;

const REDIS: &str = "99.219% <= 0.495 milliseconds (cumulative count 99230)
Summary:
  throughput summary: 98039.22 requests per second
  latency summary (msec):
          avg       min       p50       p95       p99       max
        0.263     0.072     0.255     0.375     0.487     1.127
";

const WRK: &str = "    Latency   635.91us    0.89ms  12.92ms   93.50%
    Req/Sec    56.20k     8.07k   62.00k    86.99%
  Latency Distribution
     50%  250.00us
     75%  491.00us
     90%  700.00us
     99%    5.80ms
  22464657 requests in 30.00s, 17.76GB read
";

const HEY: &str = "Latency distribution:
  25% in 0.0045 secs
  50% in 0.0097 secs
  95% in 0.0933 secs
  99% in 1.2500 secs
";

const AB: &str = "Percentage of the requests served within a certain time (ms)
  50%     26
  98%     42
  99%    243
 100%    263 (longest request)
";

const MEMTIER: &str = "\
Type    Ops/sec  Hits/sec  Misses/sec  Avg. Latency  p50 Latency  p99 Latency  p99.9 Latency  KB/sec
Waits      0.00       ---         ---           ---          ---          ---            ---     ---
Totals  9000.00   8000.00        0.00       0.44737      0.08700      4.51100        5.75900  326.03
";

fn find(pattern: &str, output: &str) -> Result<String> {
    let pattern = LatencyPattern::new(pattern)?;
    let found = pattern.names().into_iter().zip(pattern.find(output)?);
    let found = found.map(|(name, latency)| format!("{name}={latency:.3}"));
    Ok(Vec::from_iter(found).join(" "))
}

#[test]
fn the_manuals_patterns_read_the_common_generators() {
    let manual = std::fs::read_to_string("../../../Documentation/guide/compare.rst").unwrap();
    let read = |output, pattern| {
        assert!(manual.contains(pattern), "{pattern}");
        find(pattern, output).unwrap()
    };
    let redis = read(REDIS, "p99 max {} {} {p50:ms} {p95:ms} {p99:ms}");
    assert_eq!(redis, "p50=0.255 p95=0.375 p99=0.487");
    assert_eq!(read(WRK, "50% {p50} ... 99% {p99}"), "p50=0.250 p99=5.800");
    let hey = read(HEY, "50% in {p50} ... 99% in {p99}");
    assert_eq!(hey, "p50=9.700 p99=1250.000");
    let ab = read(AB, "50% {p50:ms} ... 99% {p99:ms}");
    assert_eq!(ab, "p50=26.000 p99=243.000");
    let memtier = read(MEMTIER, "Totals {} {} {} {} {p50:ms} {p99:ms} {p99.9:ms}");
    assert_eq!(memtier, "p50=0.087 p99=4.511 p99.9=5.759");
}

#[test]
fn punctuation_order_and_units_are_taken_as_printed() {
    for (pattern, output) in [
        (
            r#"{"99":{p99:ns},"50":{p50:ns}}"#,
            r#"{"99":2e6,"50":1000000}"#,
        ),
        ("GET,{},{p50:ms},{p99:ms}", "GET,7,1,2,3"),
        ("p(50)={p50} p(99)={p99}", "p(50)=1000\u{b5}s\r\n p(99)=2ms"),
        ("{p50:s} {p99:\u{b5}s}", "1ms 2000"),
        ("{p50:ms} ms ... {p99:ms} ms", "1 ms, 2 ms"),
        (
            "... 50% {p50:ms} ... 99% {p99:ms}",
            "7.50% 9\n50% 1\n9.99% 9\n99% 2",
        ),
    ] {
        let found = find(pattern, output).expect(pattern);
        assert_eq!(found, "p50=1.000 p99=2.000", "{pattern}");
    }
}

#[test]
fn doubtful_output_is_an_error() {
    for (output, expected) in [
        ("", "the pattern matches nothing"),
        ("a=1ms b=-2ms", "the pattern matches nothing"),
        (
            "a=1ms b=2ms\na=1ms b=3ms",
            "the pattern matches more than once",
        ),
        ("a=1ms b=2 samples", "p99 is \"2\", with no unit"),
        ("a=0.000ms b=2ms", "p50 is \"0.000\", which gives no ratio"),
        ("a=1ms b=1e999ms", "p99 is \"1e999\", which gives no ratio"),
        ("a=1s b=2ms", "p50, p99 cannot be [1000.0, 2.0] ms"),
    ] {
        let error = find("a={p50} b={p99}", output).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{output}\ngave: {error}");
    }
}

#[test]
fn a_wrong_pattern_is_refused() {
    for (pattern, expected) in [
        ("{p50} {p95}", "latency must mark {p50} and {p99}"),
        ("{p50} {p99} {p50.0}", "latency marks p50 twice"),
        ("{p50} {p999}", "\"p999\" is not a percentile"),
        ("{mean}", "\"mean\" is not a percentile"),
        ("{p50:days}", "\"days\" is not a unit"),
        (&"x".repeat(1001), "latency has at most 1000"),
    ] {
        let error = find(pattern, "").unwrap_err().to_string();
        assert!(error.starts_with(expected), "{pattern}\ngave: {error}");
    }
}
