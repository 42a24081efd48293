//! `quiver web`.

use anyhow::Result;
use clap::Args;
use quiver_tools::Tool;
use quiver_tools::web::WebSearchTool;

use super::{ExitStatus, FormatArgs, IndexingArgs, create_tool_context};
use crate::UserPaths;

#[derive(Args)]
pub struct WebArgs {
    /// Words and directives, such as: tokio select site:docs.rs. Put -- before any that start with a dash
    #[arg(required = true)]
    query: Vec<String>,
    /// Only pages from the last such period
    #[arg(long, value_parser = ["day", "week", "month", "year"])]
    recency: Option<String>,
    /// The number of results, up to 20 [default: 8]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Ask only this provider
    #[arg(short, long, value_name = "ID")]
    provider: Option<String>,
    #[command(flatten)]
    format: FormatArgs,
}

impl WebArgs {
    pub fn run(self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (tool_state, call) = create_tool_context(user_paths, &IndexingArgs { no_index: true })?;
        let recency = serde_json::from_value(self.recency.into())?;
        let reply = WebSearchTool { query: self.query.join(" "), recency, limit: self.limit, provider: self.provider }
            .run(&tool_state, &call)?;
        self.format.print_result(&reply.value, &reply.text)?;
        Ok((!reply.value.is_empty()).into())
    }
}
