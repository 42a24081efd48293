//! Computes the expected result of each query independently of quiver.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::Value;

use super::client::{Query, SearchClient, SearchTool};
use super::project::{self, BRANCH_COUNT, IGNORED_DIRECTORY, MatchLine, Project};

/// This is large enough that most files stay unchanged until they have been indexed.
const FILES_PER_CLIENT: usize = 12;

/// Tracks one client's files. No other thread writes them, so the expected search results are known exactly.
pub struct ClientOracle {
    root: PathBuf,
    id: usize,
    /// The parent of `directory`.
    base_directory: String,
    directory: String,
    /// The line that contains the marker word, by file id.
    expected_lines: BTreeMap<usize, MatchLine>,
    sequence_number: usize,
}

impl ClientOracle {
    pub fn new(root: &Path, id: usize, rng: &mut Rng) -> Result<ClientOracle> {
        let base_directory = format!("{}/{id}", if id.is_multiple_of(5) { IGNORED_DIRECTORY } else { "own" });
        let directory = format!("{base_directory}/0");
        let mut oracle = ClientOracle {
            root: root.to_owned(),
            id,
            base_directory,
            directory,
            expected_lines: BTreeMap::new(),
            sequence_number: 0,
        };
        for file_id in 0..FILES_PER_CLIENT {
            oracle.write_file(file_id, rng)?;
        }
        Ok(oracle)
    }

    /// Either queries the fixed corpus, or changes a file and verifies that the next query reflects the change.
    pub fn run_step(&mut self, client: &mut SearchClient<'_>, project: &Project, rng: &mut Rng) -> Result<()> {
        if rng.u8(..3) == 0 {
            let (pattern, lines) = project.choose_fixed_matches(rng);
            return verify_matching_lines(client, &Query::grep(pattern), lines);
        }
        let file_id = rng.usize(..FILES_PER_CLIENT);
        self.apply_random_change(file_id, rng)?;

        let id = self.id;
        let lines = Vec::from_iter(self.expected_lines.values().cloned());
        let path = rng.bool().then(|| self.base_directory.clone());
        let includes_ignored = self.base_directory.starts_with(IGNORED_DIRECTORY);
        let query = |tool, pattern| Query { tool, pattern, path, includes_ignored };
        match (rng.u8(..4), self.expected_lines.get(&file_id)) {
            (0, _) => {
                let query = query(SearchTool::Glob, format!("mine{id}_*"));
                let value = client.run_query(&query)?;
                let paths = get_json_array(&value, "paths")?.iter().map(get_json_string).collect();
                verify_results_equal(&query, &value, paths, lines.into_iter().map(|line| line.path).collect())
            }
            (1, _) => {
                let paths = lines.iter().map(|line| self.root.join(&line.path).display().to_string());
                verify_found_paths(client, &query(SearchTool::Find, format!("mine{id}_")), paths.collect())
            }
            // An index of the file's last version would lack this word, though not the prefix.
            (2, Some(line)) => {
                let word = line.text.rsplit(' ').next().expect("a split has a part");
                verify_matching_lines(client, &query(SearchTool::Grep, word.to_owned()), std::slice::from_ref(line))
            }
            _ => verify_matching_lines(client, &query(SearchTool::Grep, format!("owned_{id}_")), &lines),
        }
    }

    fn apply_random_change(&mut self, file_id: usize, rng: &mut Rng) -> Result<()> {
        self.sequence_number += 1;
        let Some(old_path) = self.expected_lines.get(&file_id).map(|line| self.root.join(&line.path)) else {
            return self.write_file(file_id, rng);
        };
        match rng.u8(..12) {
            0 => {
                self.expected_lines.remove(&file_id);
                fs::remove_file(old_path)?;
            }
            1 | 2 => {
                let path = self.generate_path();
                fs::rename(old_path, self.root.join(&path))?;
                self.expected_lines.entry(file_id).and_modify(|line| line.path = path);
            }
            3 => {
                let directory = format!("{}/{}", self.base_directory, self.sequence_number);
                fs::rename(self.root.join(&self.directory), self.root.join(&directory))?;
                for line in self.expected_lines.values_mut() {
                    line.path = line.path.replacen(&self.directory, &directory, 1);
                }
                self.directory = directory;
            }
            // This saves through a temporary file and a rename, as an editor does.
            4 | 5 => {
                let temp_file = format!("{}/draft", self.directory);
                let line = project::write_file_with_word(&self.root, &temp_file, &self.generate_word(), rng)?;
                fs::rename(self.root.join(temp_file), old_path)?;
                self.expected_lines.entry(file_id).and_modify(|expected| {
                    expected.number = line.number;
                    expected.text = line.text;
                });
            }
            // This write changes neither the size nor the mtime.
            6 | 7 => {
                let modified = old_path.metadata()?.modified()?;
                self.write_file(file_id, rng)?;
                fs::File::open(old_path)?.set_modified(modified)?;
            }
            _ => self.write_file(file_id, rng)?,
        }
        Ok(())
    }

    fn write_file(&mut self, file_id: usize, rng: &mut Rng) -> Result<()> {
        self.sequence_number += 1;
        let path = self.expected_lines.get(&file_id).map_or_else(|| self.generate_path(), |line| line.path.clone());
        self.expected_lines
            .insert(file_id, project::write_file_with_word(&self.root, &path, &self.generate_word(), rng)?);
        Ok(())
    }

    fn generate_path(&self) -> String {
        format!("{}/mine{}_{}.txt", self.directory, self.id, self.sequence_number)
    }

    fn generate_word(&self) -> String {
        format!("owned_{}_{:08}", self.id, self.sequence_number)
    }
}

/// Tracks the linked worktree, which shares the index of the main one.
#[derive(Default)]
pub struct WorktreeOracle {
    /// The line with a marker word in each file under `branch`. It is empty while there is no worktree.
    expected_lines: Vec<MatchLine>,
}

impl WorktreeOracle {
    /// Adds, edits, keeps or removes the worktree, and verifies that the next query in it reflects that.
    pub fn run_step(&mut self, client: &SearchClient<'_>, project: &Project, rng: &mut Rng) -> Result<()> {
        if self.expected_lines.is_empty() {
            self.expected_lines = project.add_worktree(rng.usize(..BRANCH_COUNT))?;
        } else if rng.u8(..12) == 0 {
            self.expected_lines.clear();
            return project.remove_worktree();
        } else if rng.bool() {
            let index = rng.usize(..self.expected_lines.len());
            let line = &mut self.expected_lines[index];
            *line = project::write_file_with_word(&project.worktree, &line.path, "edits", rng)?;
        }
        let client = &mut client.create_worktree_client(&project.worktree);
        let word = rng.choice(["on_b", "n_b", "edits"]).expect("the array is not empty");
        let lines = self.expected_lines.iter().filter(|line| line.text.contains(word));
        verify_matching_lines(client, &Query::grep(word), &Vec::from_iter(lines.cloned()))
    }
}

/// Checks out a random branch on one call in eight, and verifies that the next query reflects all of it.
pub fn switch_branch(client: &mut SearchClient<'_>, project: &Project, rng: &mut Rng) -> Result<()> {
    // Most calls keep the branch, so that its files stay unchanged long enough to be indexed.
    if rng.u8(..8) > 0 {
        return Ok(());
    }
    let (pattern, lines) = project.checkout_branch(rng.usize(..BRANCH_COUNT))?;
    verify_matching_lines(client, &Query::grep(pattern), lines)
}

/// Verifies that whole-tree results equal a scan's, including git status and order. All writers must be paused.
pub fn compare_with_scan(client: &mut SearchClient<'_>) -> Result<()> {
    let with_ignored = Query { includes_ignored: true, ..Query::grep("d_0|d_5|urn") };
    for query in [Query::grep("fixed_1|owned_|on_b|churned"), with_ignored, Query::new(SearchTool::Glob, "*")] {
        let [mut indexed, mut scanned] = [client.run_query(&query)?, client.run_query_without_index(&query)?];
        indexed["source"] = Value::Null;
        scanned["source"] = Value::Null;
        let [indexed, scanned] = [indexed, scanned].map(|value| format!("{value:#}"));
        let difference = indexed.lines().zip(scanned.lines()).find(|(indexed, scanned)| indexed != scanned);
        ensure!(indexed == scanned, "wrong result for {query:?}: the index and a scan first differ at {difference:?}");
    }
    let query = Query::new(SearchTool::Find, "*");
    let scanned = get_result_paths(&client.run_query_without_index(&query)?)?;
    verify_found_paths(client, &query, scanned)
}

fn verify_matching_lines(client: &mut SearchClient<'_>, query: &Query, expected: &[MatchLine]) -> Result<()> {
    let value = client.run_query(query)?;
    let parse_match = |actual: &Value| MatchLine {
        path: get_json_string(&actual["path"]),
        number: actual["lineNumber"].as_u64().unwrap_or_default(),
        text: get_json_string(&actual["line"]),
    };
    verify_results_equal(
        query,
        &value,
        get_json_array(&value, "matches")?.iter().map(parse_match).collect(),
        expected.to_vec(),
    )
}

/// Verifies the paths that `query` finds. Paths may be missing only if the response says so, and deleted paths must
/// never appear.
fn verify_found_paths(client: &mut SearchClient<'_>, query: &Query, mut expected: Vec<String>) -> Result<()> {
    let value = client.run_query(query)?;
    let actual = get_result_paths(&value)?;
    let expected_count = expected.len();
    if value["totalExact"] == false || value["notes"].to_string().contains("can lack files") {
        expected.retain(|path| actual.contains(path));
        client.statistics.incomplete_response_count.fetch_add(u64::from(expected.len() < expected_count), Relaxed);
    }
    verify_results_equal(query, &value, actual, expected)
}

fn verify_results_equal<T: Ord + std::fmt::Debug>(
    query: &Query,
    value: &Value,
    mut actual: Vec<T>,
    mut expected: Vec<T>,
) -> Result<()> {
    actual.sort();
    expected.sort();
    let format_difference = |left: &[T], right: &[T]| {
        format!("{:?}", left.iter().filter(|item| right.binary_search(item).is_err()).take(3).collect::<Vec<_>>())
    };
    ensure!(
        actual == expected && value["total"] == expected.len(),
        "wrong result for {query:?}: {} results and a total of {}, not {}; missing {}; extra {}; source {}; notes {}",
        actual.len(),
        value["total"],
        expected.len(),
        format_difference(&expected, &actual),
        format_difference(&actual, &expected),
        value["source"],
        value["notes"],
    );
    Ok(())
}

fn get_result_paths(value: &Value) -> Result<Vec<String>> {
    Ok(get_json_array(value, "results")?.iter().map(|result| get_json_string(&result["path"])).collect())
}

fn get_json_array<'v>(value: &'v Value, key: &str) -> Result<&'v Vec<Value>> {
    value[key].as_array().with_context(|| format!("no {key} in {value}"))
}

fn get_json_string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
