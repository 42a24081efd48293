//! Sends search queries over MCP or through the CLI.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::bench::engine::Engine;
use crate::bench::{mcp, timing};

#[derive(Debug)]
pub struct Query {
    pub tool: SearchTool,
    pub pattern: String,
    pub path: Option<String>,
    /// Whether grep searches ignored files, as the other tools always do.
    pub includes_ignored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SearchTool {
    Grep,
    Glob,
    Find,
}

impl Query {
    pub fn new(tool: SearchTool, pattern: impl Into<String>) -> Query {
        Query { tool, pattern: pattern.into(), path: None, includes_ignored: false }
    }

    pub fn grep(pattern: impl Into<String>) -> Query {
        Query::new(SearchTool::Grep, pattern)
    }
}

pub struct SearchClient<'a> {
    engine: &'a Engine,
    /// The directory in which the CLI runs.
    working_directory: &'a Path,
    pub statistics: &'a QueryStatistics,
    mcp_client: Option<mcp::McpClient>,
}

impl<'a> SearchClient<'a> {
    pub fn start(engine: &'a Engine, statistics: &'a QueryStatistics, use_mcp: bool) -> Result<SearchClient<'a>> {
        Ok(SearchClient {
            engine,
            working_directory: engine.root(),
            statistics,
            mcp_client: use_mcp.then(|| engine.start_mcp_client(&["--structured"])).transpose()?,
        })
    }

    pub fn new_cli(engine: &'a Engine, statistics: &'a QueryStatistics) -> SearchClient<'a> {
        SearchClient { engine, working_directory: engine.root(), statistics, mcp_client: None }
    }

    /// Returns a CLI client of the same service that searches `worktree`.
    pub fn create_worktree_client<'w>(&'w self, worktree: &'w Path) -> SearchClient<'w> {
        SearchClient { working_directory: worktree, ..SearchClient::new_cli(self.engine, self.statistics) }
    }

    /// Runs `query` and returns its JSON value. A tool error, a crash and an exit status above 1 are all errors.
    pub fn run_query(&mut self, query: &Query) -> Result<Value> {
        let (started_at, Query { pattern, path, .. }) = (Instant::now(), query);
        let value = match (&mut self.mcp_client, query.tool) {
            (None, _) => self.run_cli_query(query, &[]),
            (Some(server), SearchTool::Grep) => {
                let ignored = query.includes_ignored.then_some(true);
                let arguments = json!({"pattern": pattern, "path": path, "ignored": ignored, "limit": 999});
                server.call_for_structured_content("grep", arguments)
            }
            (Some(server), SearchTool::Glob) => {
                server.call_for_structured_content("glob", json!({"pattern": pattern, "path": path, "limit": 999}))
            }
            (Some(server), SearchTool::Find) => {
                server.call_for_structured_content("everything_search", json!({"query": pattern, "path": path}))
            }
        };
        let value = value.with_context(|| format!("{query:?}"))?;
        self.statistics.response_counts[query.tool as usize].fetch_add(1, Relaxed);
        self.statistics
            .index_response_count
            .fetch_add(u64::from(query.tool == SearchTool::Grep && value["source"] == "index"), Relaxed);
        self.statistics.max_latency_ms.fetch_max(started_at.elapsed().as_millis() as u64, Relaxed);
        Ok(value)
    }

    pub fn run_query_without_index(&self, query: &Query) -> Result<Value> {
        self.run_cli_query(query, &["--no-index"])
    }

    fn run_cli_query(&self, query: &Query, flags: &[&str]) -> Result<Value> {
        let (command, path_flag) = match query.tool {
            SearchTool::Grep => ("grep", "--"),
            SearchTool::Glob => ("glob", "--path"),
            SearchTool::Find => ("find", "--path"),
        };
        let mut arguments = [&[command, "--json", &query.pattern], flags].concat();
        if query.tool == SearchTool::Grep && query.includes_ignored {
            arguments.push("--no-ignore");
        }
        arguments.extend(query.path.iter().flat_map(|path| [path_flag, path]));
        let text =
            timing::time_command(self.engine.create_command().current_dir(self.working_directory).args(&arguments))?
                .text;
        serde_json::from_str(&text).with_context(|| format!("{arguments:?} printed {text:?}"))
    }
}

#[derive(Default)]
pub struct QueryStatistics {
    response_counts: [AtomicU64; 3],
    /// The number of grep responses that came from the index.
    index_response_count: AtomicU64,
    /// The number of `everything_search` responses that lacked a name and were marked as possibly incomplete.
    pub incomplete_response_count: AtomicU64,
    max_latency_ms: AtomicU64,
}

impl QueryStatistics {
    /// Fails if too few responses came from an index, since a scan's results do not test it.
    pub fn verify_index_was_used(&self) -> Result<()> {
        let [grep_count, _, find_count] = self.response_counts.each_ref().map(|count| count.load(Relaxed));
        ensure!(
            self.index_response_count.load(Relaxed) * 4 > grep_count,
            "too few of grep's responses came from the index"
        );
        ensure!(
            self.incomplete_response_count.load(Relaxed) * 4 < find_count,
            "too many of everything_search's responses were incomplete"
        );
        Ok(())
    }
}

impl fmt::Display for QueryStatistics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let QueryStatistics {
            response_counts: [grep_count, glob_count, find_count],
            index_response_count,
            incomplete_response_count,
            max_latency_ms,
        } = self;
        write!(
            formatter,
            "responses: grep {grep_count:?} ({index_response_count:?} from the index), glob {glob_count:?}, "
        )?;
        write!(
            formatter,
            "everything_search {find_count:?} ({incomplete_response_count:?} marked incomplete); the slowest {max_latency_ms:?} ms"
        )
    }
}
