//! Finds or makes the document of each file of a build, on all threads of the current pool.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use quiver_content_index::{FileContent, SegmentBuilder};
use quiver_index_store::DocumentId;
use quiver_os::{DirectoryHandle, FileStat};

use crate::context::MAX_TOTAL_BYTES;
use crate::error::IndexError;
use crate::scheduler::{IndexMode, IndexTask, SEGMENT_BYTES, SMALL_SEGMENT_BYTES, SMALL_SEGMENT_FILES, sum_task_bytes};
use crate::segment_file::SegmentFile;
use crate::segment_pool::DocumentTable;
use crate::throttle::IndexingThrottle;
use crate::workspace::Workspace;
use crate::workspace_state::PROVISIONAL_AGE;

/// In the background, a younger file is assumed to be still changing, and is deferred.
const MIN_FILE_AGE: Duration = Duration::from_secs(1);
/// An index is typically smaller than its text by this factor.
const TEXT_BYTES_PER_INDEX_BYTE: u64 = 4;
/// A thread claims consecutive files up to either limit, since neighbours have similar text and compress better.
const MAX_BATCH_BYTES: u64 = 4 << 20;
const MAX_BATCH_FILES: usize = 512;
/// Only one larger file is in memory at a time.
const LARGE_FILE_BYTES: u32 = 32 << 20;

pub(crate) enum IndexOutcome {
    Indexed {
        segment: Arc<SegmentFile>,
        document_index: u32,
        is_provisional: bool,
    },
    /// The file has changed since it was selected, or is still changing.
    Deferred,
    Unreadable,
}

pub(crate) struct Build<'a> {
    pub workspace: &'a Workspace,
    pub mode: IndexMode,
    pub throttle: &'a IndexingThrottle,
    /// The existing documents, which are reused for equal content. They are listed when the first file has been read.
    pub documents: OnceLock<DocumentTable>,
    /// The documents of these segments are not reused, because the segments are being compacted.
    pub obsolete_segments: &'a [Arc<SegmentFile>],
    /// The part of the limit on all indexes that the build must leave free.
    pub reserved_bytes: u64,
}

/// The outcomes of a build, each with the index of its task. A task has none if the build stopped before it was done.
#[derive(Default)]
pub(crate) struct BuildResult {
    pub outcomes: Vec<(usize, IndexOutcome)>,
    pub error: Option<IndexError>,
}

impl Build<'_> {
    pub fn run(&self, tasks: &[IndexTask]) -> BuildResult {
        // A worker's last segment may be small. With more workers, merging small segments could yield as many again.
        let byte_count = sum_task_bytes(tasks);
        let small_segment_count = (tasks.len() / SMALL_SEGMENT_FILES).max((byte_count / SMALL_SEGMENT_BYTES) as usize);
        let worker_count = (small_segment_count / 2).clamp(1, rayon::current_num_threads());
        // Each worker writes at least two segments, unless that would make them small.
        let even_bytes = byte_count / (worker_count as u64 * 2);
        let segment_bytes = even_bytes.clamp(SMALL_SEGMENT_BYTES * 2, SEGMENT_BYTES);
        let next_task_index = Mutex::new(0);
        let large_file_lock = Mutex::new(());
        let results = rayon::broadcast(|context| {
            if context.index() >= worker_count {
                return BuildResult::default();
            }
            let mut worker = Worker::new(self, segment_bytes, &large_file_lock);
            let error = worker.index_tasks(tasks, &next_task_index).err();
            if error.is_some() {
                *next_task_index.lock() = tasks.len();
            }
            BuildResult { outcomes: worker.outcomes, error }
        });
        let mut combined = BuildResult::default();
        for result in results {
            combined.outcomes.extend(result.outcomes);
            combined.error = combined.error.or(result.error);
        }
        combined
    }

    fn to_write_error(&self, source: io::Error) -> IndexError {
        IndexError::Write { directory: self.workspace.segment_pool.directory().to_owned(), source }
    }
}

/// The state of one thread of a build.
struct Worker<'a> {
    build: &'a Build<'a>,
    segment_bytes: u64,
    large_file_lock: &'a Mutex<()>,
    /// This is created for the first new document, and reused so that its memory is faulted in only once.
    builder: Option<SegmentBuilder>,
    /// The task index and document index of each file in `builder`, and whether it is provisional.
    pending_files: Vec<(usize, u32, bool)>,
    /// The index of the document in `builder` for each content key.
    pending_documents: HashMap<u64, u32>,
    buffer: Vec<u8>,
    outcomes: Vec<(usize, IndexOutcome)>,
}

impl<'a> Worker<'a> {
    fn new(build: &'a Build<'a>, segment_bytes: u64, large_file_lock: &'a Mutex<()>) -> Worker<'a> {
        Worker {
            build,
            segment_bytes,
            large_file_lock,
            builder: None,
            pending_files: Vec::new(),
            pending_documents: HashMap::new(),
            buffer: Vec::new(),
            outcomes: Vec::new(),
        }
    }

    /// Indexes batches of `tasks` from `next_task_index` until none is left.
    fn index_tasks(&mut self, tasks: &[IndexTask], next_task_index: &Mutex<usize>) -> Result<(), IndexError> {
        let workspace = self.build.workspace;
        let root = DirectoryHandle::new(&workspace.root).ok();
        while let Some(batch) = claim_batch(tasks, next_task_index) {
            for task_index in batch {
                if workspace.is_closed() {
                    return Ok(());
                }
                self.build.throttle.wait_for_scans();
                self.index_file(root.as_ref(), task_index, &tasks[task_index])?;
                workspace.pending_bytes.fetch_sub(tasks[task_index].size.into(), Ordering::Relaxed);
                if self.builder.as_ref().is_some_and(|builder| {
                    builder.text_byte_count() >= self.segment_bytes
                        || builder.document_count() == DocumentId::MAX_DOCUMENTS_PER_SEGMENT
                }) {
                    self.write_segment()?;
                }
            }
        }
        self.write_segment()
    }

    fn index_file(
        &mut self,
        root: Option<&DirectoryHandle>,
        task_index: usize,
        task: &IndexTask,
    ) -> Result<(), IndexError> {
        let opened = root.and_then(|root| root.open_file(&task.path).and_then(quiver_os::require_regular_file).ok());
        let Some((mut file, metadata)) = opened else {
            self.outcomes.push((task_index, IndexOutcome::Unreadable));
            return Ok(());
        };
        let stat = FileStat::from_metadata(&metadata);
        if stat.compute_fingerprint() != task.fingerprint
            || !stat.is_older_than_clock_tick()
            || self.build.mode == IndexMode::Background && stat.get_age() < MIN_FILE_AGE
        {
            self.outcomes.push((task_index, IndexOutcome::Deferred));
            return Ok(());
        }
        self.build.workspace.read_bytes.fetch_add(stat.size, Ordering::Relaxed);
        let is_provisional = stat.get_age() < PROVISIONAL_AGE;
        let large_file_guard = (task.size > LARGE_FILE_BYTES).then(|| self.large_file_lock.lock());
        let mut buffer = std::mem::take(&mut self.buffer);
        match FileContent::read(&mut file, task.size, &mut buffer) {
            Ok(content) => self.add_content(task_index, &content, is_provisional)?,
            Err(_) => self.outcomes.push((task_index, IndexOutcome::Unreadable)),
        }
        if large_file_guard.is_none() {
            self.buffer = buffer;
        }
        Ok(())
    }

    /// Reuses an existing document of `content`, or adds one to the next segment.
    fn add_content(
        &mut self,
        task_index: usize,
        content: &FileContent<'_>,
        is_provisional: bool,
    ) -> Result<(), IndexError> {
        if let Some(&document_index) = self.pending_documents.get(&content.key) {
            self.pending_files.push((task_index, document_index, is_provisional));
            return Ok(());
        }
        let documents = self.build.documents.get_or_init(|| self.build.workspace.segment_pool.create_document_table());
        if let Some((segment, document_index)) = documents.find_document(content.key)
            && !self.build.obsolete_segments.iter().any(|obsolete| Arc::ptr_eq(obsolete, segment))
        {
            let outcome = IndexOutcome::Indexed { segment: segment.clone(), document_index, is_provisional };
            self.outcomes.push((task_index, outcome));
            return Ok(());
        }
        if self.pending_files.is_empty() {
            self.reserve_segment_bytes()?;
        }
        match self.builder.get_or_insert_default().add_file(content) {
            Ok(document_index) => {
                self.pending_documents.insert(content.key, document_index);
                self.pending_files.push((task_index, document_index, is_provisional));
            }
            Err(_) => self.outcomes.push((task_index, IndexOutcome::Unreadable)),
        }
        Ok(())
    }

    /// Evicts other indexes until one more segment fits in the limit on all indexes.
    fn reserve_segment_bytes(&self) -> Result<(), IndexError> {
        let required_bytes = self.segment_bytes / TEXT_BYTES_PER_INDEX_BYTE + self.build.reserved_bytes;
        let available_bytes = self.build.workspace.context.reserve_index_bytes(required_bytes);
        if available_bytes.map_err(|error| self.build.to_write_error(error))? < required_bytes {
            return Err(IndexError::QuotaExceeded { max_bytes: MAX_TOTAL_BYTES });
        }
        Ok(())
    }

    fn write_segment(&mut self) -> Result<(), IndexError> {
        let Some(builder) = self.builder.as_mut().filter(|builder| builder.document_count() > 0) else { return Ok(()) };
        let pool = &self.build.workspace.segment_pool;
        let segment = quiver_os::create_private_directory(pool.directory()).and_then(|()| pool.write_segment(builder));
        let segment = segment.map_err(|error| self.build.to_write_error(error))?;
        self.pending_documents.clear();
        for (task_index, document_index, is_provisional) in self.pending_files.drain(..) {
            self.outcomes
                .push((task_index, IndexOutcome::Indexed { segment: segment.clone(), document_index, is_provisional }));
        }
        Ok(())
    }
}

/// Returns the indexes of the batch of `tasks` that starts at `next_index`, and advances `next_index` past it.
fn claim_batch(tasks: &[IndexTask], next_index: &Mutex<usize>) -> Option<Range<usize>> {
    let mut next_index = next_index.lock();
    let start = *next_index;
    let mut byte_count = 0;
    while *next_index < tasks.len().min(start + MAX_BATCH_FILES) && byte_count < MAX_BATCH_BYTES {
        byte_count += u64::from(tasks[*next_index].size);
        *next_index += 1;
    }
    (start < *next_index).then(|| start..*next_index)
}
