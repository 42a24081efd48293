//! The fields of GitHub's responses that are rendered.

use serde::Deserialize;

/// An issue or a pull request, from either family of endpoints.
#[derive(Deserialize)]
pub struct Item {
    pub number: u64,
    pub title: String,
    state: String,
    state_reason: Option<String>,
    pub user: Option<User>,
    pub body: Option<String>,
    pub updated_at: String,
    pub html_url: String,
    #[serde(default)]
    labels: Vec<Label>,
    draft: Option<bool>,
    merged_at: Option<String>,
    /// This is present if an issue endpoint returned a pull request.
    pub pull_request: Option<PullRequestInfo>,
    pub head: Option<Branch>,
    pub base: Option<Branch>,
    pub changed_files: Option<u64>,
    pub additions: Option<u64>,
    pub deletions: Option<u64>,
}

#[derive(Deserialize)]
pub struct User {
    login: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Label {
    Object { name: String },
    Name(String),
}

#[derive(Deserialize)]
pub struct PullRequestInfo {
    merged_at: Option<String>,
}

#[derive(Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub sha: String,
}

/// A comment, a review or an inline comment.
#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    pub user: Option<User>,
    pub body: Option<String>,
    #[serde(alias = "submitted_at")]
    pub created_at: Option<String>,
    pub state: Option<String>,
    pub path: Option<String>,
    pub line: Option<u64>,
    pub original_line: Option<u64>,
    pub side: Option<String>,
    pub in_reply_to_id: Option<u64>,
}

/// A check run, or a commit status.
#[derive(Deserialize)]
pub struct Check {
    #[serde(alias = "context")]
    pub name: String,
    #[serde(alias = "state")]
    pub status: String,
    pub conclusion: Option<String>,
    #[serde(alias = "target_url")]
    pub html_url: Option<String>,
    /// The ids of check runs increase with time.
    #[serde(default)]
    pub id: u64,
    pub started_at: Option<String>,
    pub check_suite: Option<CheckSuite>,
    pub app: Option<App>,
}

#[derive(Deserialize)]
pub struct CheckSuite {
    pub id: u64,
}

/// The GitHub App that reported a check run.
#[derive(Deserialize)]
pub struct App {
    pub slug: Option<String>,
}

/// One run of a GitHub Actions workflow, whose jobs are the check runs of one suite.
#[derive(Deserialize)]
pub struct WorkflowRun {
    pub check_suite_id: Option<u64>,
    pub workflow_id: u64,
    pub name: Option<String>,
    pub event: String,
}

#[derive(Deserialize)]
pub struct ChangedFile {
    pub filename: String,
    pub previous_filename: Option<String>,
    pub status: String,
    pub additions: u64,
    pub deletions: u64,
    pub patch: Option<String>,
}

impl Item {
    pub fn get_display_state(&self) -> &str {
        if self.merged_at.is_some() || self.pull_request.as_ref().is_some_and(|pull| pull.merged_at.is_some()) {
            return "merged";
        }
        match (&*self.state, self.state_reason.as_deref()) {
            ("open", _) if self.draft == Some(true) => "draft",
            ("closed", Some("completed")) => "closed as completed",
            ("closed", Some("not_planned")) => "closed as not planned",
            ("closed", Some("duplicate")) => "closed as duplicate",
            (state, _) => state,
        }
    }

    pub fn format_labels(&self) -> Option<String> {
        let names: Vec<&str> = self.labels.iter().map(|(Label::Object { name } | Label::Name(name))| &**name).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }
}

/// Returns the login of `user`, or `ghost`, which is GitHub's name for a deleted account.
pub fn get_login(user: &Option<User>) -> &str {
    user.as_ref().map_or("ghost", |user| &user.login)
}
