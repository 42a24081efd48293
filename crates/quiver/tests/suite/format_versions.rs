//! Digests of the wire format and the stored formats, each pinned together with its version.
//!
//! If a test here fails, increment the version in `crates/protocol/src/naming.rs`, then pin the new version and digest.

use std::fs;
use std::sync::Arc;

use quiver_content_index::{FileContent, FileSpan, MatchScope, QueryPlan, SegmentBuilder};
use quiver_index_store::{
    DocumentId, Manifest, ManifestEntry, ManifestHeader, SegmentReference, VersionKey, hash_directory_path,
};
use quiver_name_index::{CompactMetadata, ParseOptions};
use quiver_os::FileFingerprint;
use quiver_protocol::messages::{Request, Response, WirePath, receive_message, send_message};
use quiver_protocol::{
    Candidates, ContentQuery, DeclineReason, GitStatus, INDEX_FORMAT_VERSION, IndexPhase, PROTOCOL_VERSION,
    ServiceStatus, WorkspaceStatus,
};
use quiver_tree::{Coverage, CrawlThreadPool, DiskIndexConfig, Volume};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

fn encode_message(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    send_message(&mut bytes, message).unwrap();
    bytes
}

fn compute_digest(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

/// Decodes a fixed series of generated frames as `T`, and returns the encodings of those that are valid.
///
/// Adding, removing or retyping a field or a variant, even a private or nested one, changes the result.
fn encode_generated_messages<T: Serialize + DeserializeOwned>() -> Vec<u8> {
    const FRAME_BYTES: u32 = 128;
    let mut encodings = Vec::new();
    for seed in 0..30_000 {
        let mut frame = FRAME_BYTES.to_le_bytes().to_vec();
        for position in 0..FRAME_BYTES {
            // 0 and 1 are valid for every type. The occasional larger value selects a later variant.
            let hash = xxh3_64_with_seed(&position.to_le_bytes(), seed);
            let limit = if position == 0 || hash >> 60 == 0 { 16 } else { 2 };
            frame.push((hash % limit) as u8);
        }
        if let Ok(message) = receive_message::<T>(&mut &frame[..]) {
            encodings.extend(encode_message(&message));
        }
    }
    assert!(encodings.len() > 100_000, "only {} bytes of the generated frames were valid", encodings.len());
    encodings
}

#[test]
fn wire_format_matches_protocol_version() {
    let mut candidates = Candidates::default();
    let span = FileSpan { start: 1, end: 2, lines_before: 3 };
    candidates.push([b"src/", b"a.rs"], FileFingerprint(4), GitStatus::Clean, |spans| spans.push(span));
    let workspace = WorkspaceStatus {
        root: "/project".into(),
        state: IndexPhase::Ready,
        files: 1,
        text_bytes: 2,
        index_bytes: 3,
        watches: 4,
        read_bytes: 5,
        pending_bytes: 6,
    };
    let plan = QueryPlan::new(&regex_syntax::parse("needle|(?i)thread").unwrap());
    let content =
        ContentQuery { plan: Some((plan, MatchScope::File)), include_git_status: true, max_clean_files: Some(7) };
    let name_query = quiver_name_index::parse_query("a*.rs size:>1kb | !case:b", &ParseOptions::default()).unwrap();
    let encodings = [
        encode_generated_messages::<Request>(),
        encode_generated_messages::<Response>(),
        encode_message(&Response::Candidates(candidates)),
        encode_message(&Response::Status(ServiceStatus { pid: 8, workspaces: vec![workspace], disk: None })),
        encode_message(&Response::Declined(DeclineReason::NoWorkspace)),
        encode_message(&content),
        encode_message(&name_query.root_node),
    ];
    assert_eq!((PROTOCOL_VERSION, &*compute_digest(&encodings.concat())), (2, "99eff8cbe580e75d"));
}

#[test]
fn stop_request_has_the_encoding_of_every_release() {
    assert_eq!(encode_message(&Request::Stop), [1, 0, 0, 0, 0]);
}

#[test]
fn segment_format_matches_index_format_version() {
    let long_text: String = (0..2000).map(|line| format!("Line {line} of the Sample\n")).collect();
    let utf16_text: Vec<u8> = "\u{feff}needle\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 5] = [long_text.as_bytes(), "Größe 日本語\r\n".as_bytes(), &utf16_text, b"binary\0data", b""];
    let mut builder = SegmentBuilder::default();
    for mut bytes in files {
        let size = bytes.len() as u32;
        builder.add_file(&FileContent::read(&mut bytes, size, &mut Vec::new()).unwrap()).unwrap();
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("segment");
    builder.write_segment(&path).unwrap();
    assert_eq!((INDEX_FORMAT_VERSION, &*compute_digest(&fs::read(path).unwrap())), (2, "895bf39956e516e2"));
}

#[test]
fn manifest_format_matches_index_format_version() {
    let key = VersionKey::new(hash_directory_path(b"src/"), b"a.rs", FileFingerprint(1));
    let tag = DocumentId { slot: 1, document_index: 2 }.to_tag();
    let segments = vec![None, Some(SegmentReference { file_name: "segment".into(), used_bytes: 3 })];
    let header = ManifestHeader { root: WirePath::new("root".as_ref()), segments };
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("manifest");
    Manifest::new(header, vec![ManifestEntry { key, tag, is_provisional: 1 }]).write(&path).unwrap();
    assert_eq!((INDEX_FORMAT_VERSION, &*compute_digest(&fs::read(path).unwrap())), (2, "ca0f340e2a2fa238"));
}

#[test]
fn tree_format_matches_index_format_version() {
    let directory = tempfile::tempdir().unwrap();
    let root = quiver_os::canonicalize_path(directory.path()).unwrap();
    fs::create_dir(root.join("src")).unwrap();
    fs::write(root.join("src/.hidden"), "").unwrap();
    let config = DiskIndexConfig { roots: vec![root.clone()], exclude: Vec::new(), max_watches: None };
    // Real metadata would differ between runs, so the tree has none and a sample is appended.
    let volume = Volume::<CompactMetadata>::new_transient(&root, Arc::new(Coverage::new(&config, &[]).unwrap()), false);
    assert!(volume.rescan(&CrawlThreadPool::new(|| ()), || false));
    assert_eq!(volume.read_tree().entry_count(), 2);
    let mut bytes = Vec::new();
    volume.read_tree().save(&mut bytes).unwrap();
    let metadata = json!({ "size": 1, "modified": 2, "created": 3, "attributes": 4 });
    bytes.extend(encode_message(&serde_json::from_value::<CompactMetadata>(metadata).unwrap()));
    assert_eq!((INDEX_FORMAT_VERSION, &*compute_digest(&bytes)), (2, "eb64351ce7f60317"));
}
