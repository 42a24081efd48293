//! Benchmark results, as Markdown tables and as JSON.

use serde::Serialize;

use super::timing::compute_geometric_mean;

/// One benchmark's median times for each case, and the measurements that summarize them.
#[derive(Serialize)]
pub struct Report {
    cases: Vec<&'static str>,
    columns: Vec<Column>,
    measurements: Vec<Measurement>,
}

/// One program's median time for each case.
#[derive(Clone, Serialize)]
pub struct Column {
    pub name: &'static str,
    pub ms: Vec<f64>,
}

/// The required ratio between quiver's value and the peer's. It also sets the direction of the reported ratio.
#[derive(Clone, Copy)]
pub enum PerformanceTarget {
    /// The peer's value is at least this many times quiver's.
    Faster(f64),
    /// quiver's value is at most this many times the peer's.
    AtMost(f64),
}

/// One line of the summary table.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measurement {
    measure: String,
    unit: &'static str,
    quiver: f64,
    #[serde(flatten)]
    comparison: Option<PeerComparison>,
    /// Describes the target if it was missed.
    missed_target: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PeerComparison {
    peer_name: &'static str,
    peer: f64,
    ratio: f64,
    #[serde(skip)]
    ratio_suffix: &'static str,
}

impl Measurement {
    /// Creates a measurement of the value `quiver`, with no peer and no target.
    pub fn new(measure: &str, unit: &'static str, quiver: f64) -> Measurement {
        Measurement { measure: measure.to_owned(), unit, quiver, comparison: None, missed_target: None }
    }

    /// Compares the geometric means of two columns.
    pub fn from_means(measure: &str, quiver: &Column, peer: &Column, target: PerformanceTarget) -> Measurement {
        let peer_ms = compute_geometric_mean(&peer.ms);
        Measurement::new(measure, "ms", compute_geometric_mean(&quiver.ms)).with_peer(peer.name, peer_ms, target)
    }

    /// Compares two columns on the case with the highest ratio of quiver's time to the peer's.
    pub fn from_worst_case(measure: &str, quiver: &Column, peer: &Column, target: PerformanceTarget) -> Measurement {
        let pairs = quiver.ms.iter().zip(&peer.ms);
        let worst_pair = pairs.max_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let (&quiver_ms, &peer_ms) = worst_pair.expect("a benchmark has at least one case");
        Measurement::new(measure, "ms", quiver_ms).with_peer(peer.name, peer_ms, target)
    }

    /// Adds the value `peer`, in the same unit, and checks the ratio against `target`.
    pub fn with_peer(mut self, peer_name: &'static str, peer: f64, target: PerformanceTarget) -> Measurement {
        let (ratio, ratio_suffix) = match target {
            PerformanceTarget::Faster(_) => (peer / self.quiver, "as fast"),
            PerformanceTarget::AtMost(_) if self.unit == "ms" => (self.quiver / peer, "as long"),
            PerformanceTarget::AtMost(_) => (self.quiver / peer, "as large"),
        };
        self.missed_target = match target {
            PerformanceTarget::Faster(min) if ratio < min => Some(format!("at least {min}x {ratio_suffix}")),
            PerformanceTarget::AtMost(max) if ratio > max => Some(format!("at most {max}x {ratio_suffix}")),
            _ => None,
        };
        self.comparison = Some(PeerComparison { peer_name, peer, ratio, ratio_suffix });
        self
    }

    /// Checks quiver's value against the absolute target `limit`.
    pub fn with_limit(mut self, limit: f64) -> Measurement {
        if self.quiver > limit {
            self.missed_target = Some(format!("at most {}", self.format_value(limit)));
        }
        self
    }

    fn format_cells(&self) -> Vec<String> {
        let peer_cells = match &self.comparison {
            Some(PeerComparison { peer_name, peer, ratio, ratio_suffix }) => {
                [peer_name.to_string(), self.format_value(*peer), format!("{}x {ratio_suffix}", format_number(*ratio))]
            }
            None => Default::default(),
        };
        [self.measure.clone(), self.format_value(self.quiver)].into_iter().chain(peer_cells).collect()
    }

    fn format_value(&self, value: f64) -> String {
        let separator = if self.unit.starts_with('%') { "" } else { " " };
        format!("{}{separator}{}", format_number(value), self.unit)
    }
}

impl Report {
    pub fn new(
        cases: &[&'static str],
        columns: impl Into<Vec<Column>>,
        measurements: impl Into<Vec<Measurement>>,
    ) -> Report {
        Report { cases: cases.to_vec(), columns: columns.into(), measurements: measurements.into() }
    }

    /// Creates a report that compares the geometric mean of `quiver_ms` with that of `peer`.
    pub fn compare_with_peer(
        measure: &str,
        cases: &[&'static str],
        quiver_ms: Vec<f64>,
        peer: Column,
        target: PerformanceTarget,
    ) -> Report {
        let quiver = Column { name: "quiver", ms: quiver_ms };
        let measurement = Measurement::from_means(measure, &quiver, &peer, target);
        Report::new(cases, [quiver, peer], [measurement])
    }

    /// Returns a table of each case's median times, or an empty string if there are no cases.
    pub fn format_details(&self) -> String {
        if self.cases.is_empty() {
            return String::new();
        }
        let header: Vec<&str> = ["Case"].into_iter().chain(self.columns.iter().map(|column| column.name)).collect();
        let rows = self.cases.iter().enumerate().map(|(index, case)| {
            let times = self.columns.iter().map(|column| format!("{} ms", format_number(column.ms[index])));
            [format!("`{case}`")].into_iter().chain(times).collect()
        });
        format_table(&header, rows)
    }
}

/// Returns the table of all measurements in `reports`, as the docs hold it.
pub fn format_summary(reports: &[Report]) -> String {
    let rows = reports.iter().flat_map(|report| &report.measurements).map(Measurement::format_cells);
    format_table(&["Measure", "quiver", "Peer", "Peer's figure", "Ratio"], rows)
}

/// Returns one line for each measurement in `reports` that missed its target.
pub fn format_missed_targets(reports: &[Report]) -> String {
    let format_line = |measurement: &Measurement| {
        Some(format!("Missed target: {}: expected {}\n", measurement.measure, measurement.missed_target.as_ref()?))
    };
    reports.iter().flat_map(|report| &report.measurements).filter_map(format_line).collect()
}

/// Returns a Markdown table, padded so that its columns also align in a terminal.
pub fn format_table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let header = header.iter().map(|&name| name.to_owned()).collect();
    let escape_row = |row: Vec<String>| row.iter().map(|cell| cell.replace('|', r"\|")).collect();
    let mut rows: Vec<Vec<String>> = [header].into_iter().chain(rows).map(escape_row).collect();
    let widths: Vec<usize> =
        (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column].len()).fold(3, usize::max)).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let mut text = String::new();
    for row in rows {
        text.extend(row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")));
        text.push_str("|\n");
    }
    text
}

/// Formats `value` with about three significant digits, which exceeds the precision of a timing.
fn format_number(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summary_has_ratios_and_missed_targets_are_listed_separately() {
        let quiver = Column { name: "quiver", ms: vec![1.0, 16.0] };
        let peer = Column { name: "peer", ms: vec![50.0, 8.0] };
        let measurements = [
            Measurement::from_means("mean", &quiver, &peer, PerformanceTarget::Faster(4.0)),
            Measurement::from_worst_case("worst", &quiver, &peer, PerformanceTarget::Faster(1.0)),
            Measurement::from_means("a|b", &quiver, &peer, PerformanceTarget::AtMost(0.3)),
            Measurement::from_worst_case("worst", &quiver, &peer, PerformanceTarget::AtMost(1.1)),
            Measurement::new("memory", "MB", 70.0).with_limit(64.0),
        ];
        let reports = [Report::new(&["x", "y"], [quiver, peer], measurements)];
        let expected_summary = r"
| Measure | quiver  | Peer | Peer's figure | Ratio          |
| ------- | ------- | ---- | ------------- | -------------- |
| mean    | 4.00 ms | peer | 20.0 ms       | 5.00x as fast  |
| worst   | 16.0 ms | peer | 8.00 ms       | 0.500x as fast |
| a\|b    | 4.00 ms | peer | 20.0 ms       | 0.200x as long |
| worst   | 16.0 ms | peer | 8.00 ms       | 2.00x as long  |
| memory  | 70.0 MB |      |               |                |
";
        assert_eq!(format_summary(&reports), expected_summary.trim_start());
        assert_eq!(
            format_missed_targets(&reports),
            "Missed target: worst: expected at least 1x as fast\n\
             Missed target: worst: expected at most 1.1x as long\n\
             Missed target: memory: expected at most 64.0 MB\n"
        );
    }
}
