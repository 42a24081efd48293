//! `cargo xtask chart`: draws the headline ratios of the last benchmark run.

use std::fmt::Write;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::Shell;

const CHART_PATH: &str = "docs/benchmarks.svg";

/// Each entry is a benchmark's name and its label. The chart shows the ratio of the benchmark's first measurement.
const CHART_ROWS: &[(&str, &str)] = &[
    ("grep/cli", "quiver grep, against ripgrep"),
    ("grep/mcp", "MCP page and total, against ripgrep"),
    ("grep/dsh", "grep in DSH, against stock DSH"),
    ("grep/first-page", "grep's first page, against fff"),
    ("grep/glob", "glob, against stock DSH's ripgrep"),
    ("find/names", "Finding a name, against plocate"),
    ("structure/symbol", "A definition by name, against ripgrep"),
    ("files/rename", "A rename in 6 files, against rg and sed"),
    ("files/batch", "Reading 32 files, against stock DSH"),
];

pub fn write_chart(sh: &Shell) -> Result<()> {
    let mut bars = Vec::new();
    for &(name, label) in CHART_ROWS {
        bars.push((label, read_ratio(sh, name)?));
    }
    Ok(sh.write_file(CHART_PATH, render_svg(&bars))?)
}

fn read_ratio(sh: &Shell, name: &str) -> Result<f64> {
    let json =
        sh.read_file(super::get_result_path(sh, name)?).with_context(|| format!("run `cargo xtask bench {name}`"))?;
    let ratio = serde_json::from_str::<Value>(&json)?["measurements"][0]["ratio"].as_f64();
    ratio.with_context(|| format!("the result of {name} has no ratio; run `cargo xtask bench {name}`"))
}

fn render_svg(bars: &[(&str, f64)]) -> String {
    const BAR_START_X: f64 = 290.0;
    const MAX_BAR_WIDTH: f64 = 370.0;
    let max_ratio = bars.iter().map(|&(_, ratio)| ratio).fold(1.0, f64::max);
    let height = 52 + 28 * bars.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{BAR_START_X}" y="26" font-weight="bold">Times as fast as the peer</text>
"##
    );
    for (&(label, ratio), top) in bars.iter().zip((42..).step_by(28)) {
        let bar_width = MAX_BAR_WIDTH * ratio / max_ratio;
        let baseline = top + 15;
        let decimal_count = usize::from(ratio < 10.0);
        _ = writeln!(svg, r#"<text x="{}" y="{baseline}" text-anchor="end">{label}</text>"#, BAR_START_X - 10.0);
        _ = writeln!(svg, r##"<rect x="{BAR_START_X}" y="{top}" width="{bar_width:.0}" height="20" fill="#2f6f9f"/>"##);
        _ = writeln!(
            svg,
            r#"<text x="{:.0}" y="{baseline}">{ratio:.decimal_count$}x</text>"#,
            BAR_START_X + bar_width + 6.0
        );
    }
    svg + "</svg>\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn bar_widths_are_proportional_and_chart_rows_exist() {
        let svg = super::render_svg(&[("a", 50.0), ("b", 5.0)]);
        assert!([r#"width="370""#, r#"width="37""#, ">50x<", ">5.0x<"].iter().all(|part| svg.contains(part)), "{svg}");
        let rows: Vec<&str> = crate::bench::suites::ALL_SUITES.iter().copied().flatten().map(|row| row.name).collect();
        assert!(super::CHART_ROWS.iter().all(|(row, ..)| rows.contains(row)));
    }
}
