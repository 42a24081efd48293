//! The per-user background process that holds the indexes. The user docs call it the service.
//!
//! [`run_service`] keeps a workspace for each tree in use, with its watched tree, content index and git statuses. On
//! request it also keeps the name index of the whole disk.
//!
//! Imports run one way only: `server`, `handler`, the disk modules (`name_search`, `disk_maintenance`, `disk_index`,
//! `root_index`), `registry`, `maintenance`, `indexing`, `index_build` and `persistence`, `workspace`, `scheduler` and
//! `selection`, `workspace_state`, and then the rest.

mod context;
mod disk_index;
mod disk_maintenance;
mod error;
mod file_list_cache;
mod handler;
mod index_build;
mod indexing;
mod maintenance;
mod maintenance_thread;
mod name_search;
mod persistence;
mod platform;
mod registry;
mod root_index;
mod scheduler;
mod segment_file;
mod segment_pool;
mod selection;
mod server;
mod store;
mod takeover;
mod throttle;
mod workspace;
mod workspace_state;

pub use error::install_panic_hook;
pub use server::run_service;
