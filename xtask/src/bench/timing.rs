//! Measures elapsed times in milliseconds, and aggregates them.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// The output of a program or a tool call, and its elapsed time.
pub struct TimedOutput {
    pub elapsed_ms: f64,
    pub text: String,
}

impl TimedOutput {
    pub fn count_lines(&self) -> usize {
        self.text.lines().count()
    }
}

/// Runs `command` to completion, reading its output through a pipe. Exit status 1 means no results and is not an error.
pub fn time_command(command: &mut Command) -> Result<TimedOutput> {
    command.stdin(Stdio::null());
    let start = Instant::now();
    let output = command.output();
    let elapsed_ms = get_elapsed_ms(start);
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{command:?} ended with {}: {stderr}", output.status);
    Ok(TimedOutput { elapsed_ms, text: String::from_utf8_lossy(&output.stdout).into_owned() })
}

pub fn get_elapsed_ms(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// Calls `sample` `rounds` times for each of `cases`, and returns the median for each of the `N` programs and each
/// case.
///
/// Cases are interleaved, as are the programs inside `sample`. This spreads noise over all of them, and prevents a
/// query from benefiting from CPU caches warmed by its own previous run.
pub fn measure_medians<T, const N: usize>(
    cases: &[T],
    rounds: usize,
    mut sample: impl FnMut(&T) -> Result<[f64; N]>,
) -> Result<[Vec<f64>; N]> {
    let mut samples = vec![Vec::new(); cases.len()];
    for _ in 0..rounds {
        for (case, samples) in cases.iter().zip(&mut samples) {
            samples.push(sample(case)?);
        }
    }
    Ok(std::array::from_fn(|column| {
        samples.iter().map(|case| compute_median(case.iter().map(|times| times[column]))).collect()
    }))
}

pub fn compute_median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

pub fn compute_geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_are_computed_per_case_and_column() {
        let mut noise = [9.0, 9.0, 1.0, 1.0, 2.0, 2.0].into_iter();
        let medians = measure_medians(&[1.0, 10.0], 3, |case| Ok([case * noise.next().unwrap(), *case])).unwrap();
        assert_eq!(medians, [[2.0, 20.0], [1.0, 10.0]]);
    }

    #[test]
    fn median_and_geometric_mean_are_correct() {
        assert_eq!(compute_median([4.0, 1.0, 100.0, 2.0]), 3.0);
        assert!((compute_geometric_mean(&[1.0, 100.0]) - 10.0).abs() < 1e-9);
    }
}
