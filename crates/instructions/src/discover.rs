//! Lists the instruction files of a directory, the nearest first.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::file::{ReadPolicy, read_instruction_file};
use crate::{InstructionFile, Layer, ResolvedSettings, SkipReason, platform};

const GLOBAL_FILE_NAME: &str = "AGENTS.md";

/// A directory that is searched for instruction files.
struct ScanDirectory<'a> {
    path: &'a Path,
    layer: Layer,
    distance: usize,
}

/// Returns the instruction files that apply in `cwd`, which must be canonical.
///
/// The files in the directories between `cwd` and each of `touched_paths` come last, in that order.
pub fn discover_files(cwd: &Path, touched_paths: &[PathBuf], settings: &ResolvedSettings) -> Vec<InstructionFile> {
    if settings.max_bytes == 0 {
        return Vec::new();
    }
    let project_root = find_project_root(cwd, settings);
    let mut files = Vec::<InstructionFile>::new();
    let mut paths_by_content = HashMap::<String, String>::new();
    for directory in list_directories(cwd, project_root, touched_paths, settings) {
        for name in list_file_names(directory.layer, settings) {
            let path = directory.path.join(name);
            if files.iter().any(|file| file.path == path) {
                continue;
            }
            let Some(mut file) = load_file(&directory, name, project_root, settings) else { continue };
            if let Ok(text) = &file.content {
                let original_path = paths_by_content.entry(text.clone()).or_insert_with(|| file.display_path.clone());
                if *original_path != file.display_path {
                    file.content = Err(SkipReason::Duplicate { original_path: original_path.clone() });
                }
            }
            files.push(file);
        }
    }
    files
}

/// Returns the nearest ancestor of `cwd` that has a root marker, or else `cwd`.
fn find_project_root<'a>(cwd: &'a Path, settings: &ResolvedSettings) -> &'a Path {
    let has_marker =
        |directory: &Path| settings.project_root_markers.iter().any(|marker| directory.join(marker).exists());
    // Any user can create a marker in /tmp, whose files would then be trusted as the project's.
    cwd.ancestors().find(|directory| has_marker(directory) && !platform::is_shared_directory(directory)).unwrap_or(cwd)
}

/// Returns the directories of the enabled layers: `cwd` and its ancestors, the global one, and the nested ones.
fn list_directories<'a>(
    cwd: &'a Path,
    project_root: &Path,
    touched_paths: &'a [PathBuf],
    settings: &'a ResolvedSettings,
) -> Vec<ScanDirectory<'a>> {
    let mut directories = Vec::new();
    for (distance, path) in cwd.ancestors().enumerate() {
        let layer = if distance == 0 {
            settings.scan_cwd.then_some(Layer::Cwd)
        } else if settings.scan_parents {
            Some(Layer::Parents)
        } else {
            (settings.scan_project && path.starts_with(project_root)).then_some(Layer::Project)
        };
        directories.extend(layer.map(|layer| ScanDirectory { path, layer, distance }));
    }
    if settings.scan_global {
        let distance = cwd.ancestors().count();
        directories.push(ScanDirectory { path: &settings.global_directory, layer: Layer::Global, distance });
    }
    if settings.scan_cwd || settings.scan_project || settings.scan_parents {
        let mut visited = HashSet::new();
        for touched_path in touched_paths {
            let parents =
                touched_path.ancestors().skip(1).take_while(|&parent| parent != cwd && parent.starts_with(cwd));
            let unvisited: Vec<&Path> = parents.filter(|&parent| visited.insert(parent)).collect();
            directories.extend(unvisited.into_iter().rev().map(|path| ScanDirectory {
                path,
                layer: Layer::Nested,
                distance: 0,
            }));
        }
    }
    directories
}

fn list_file_names(layer: Layer, settings: &ResolvedSettings) -> Vec<&str> {
    if layer == Layer::Global {
        return vec![GLOBAL_FILE_NAME];
    }
    settings
        .instruction_file_candidates
        .iter()
        .chain(&settings.local_instruction_file_candidates)
        .map(String::as_str)
        .collect()
}

/// Returns the file `name` in `directory`, unless it does not exist or is blank.
fn load_file(
    directory: &ScanDirectory<'_>,
    name: &str,
    project_root: &Path,
    settings: &ResolvedSettings,
) -> Option<InstructionFile> {
    let path = directory.path.join(name);
    let link_metadata = path.symlink_metadata().ok()?;
    let is_in_project = directory.path.starts_with(project_root);
    let is_above_project = directory.layer == Layer::Parents && !is_in_project;
    let policy = ReadPolicy {
        trusted_directory: if is_in_project { project_root } else { directory.path },
        checks_ownership: is_above_project,
        max_source_bytes: settings.max_source_bytes,
    };
    let content = match read_instruction_file(&path, &link_metadata, &policy) {
        Ok(_)
            if is_above_project
                && is_linked_worktree_of(project_root, directory.path)
                && project_root.join(name).exists() =>
        {
            Err(SkipReason::Duplicate { original_path: format_display_path(&project_root.join(name), project_root) })
        }
        Ok(text) if text.is_empty() => return None,
        content => content,
    };
    Some(InstructionFile {
        display_path: format_display_path(&path, project_root),
        layer: directory.layer,
        distance: directory.distance,
        size_bytes: path.metadata().map_or(0, |metadata| metadata.len()),
        content,
        path,
    })
}

/// Returns whether `worktree` is a linked worktree of `main_checkout`, and so has its own copy of each tracked file.
fn is_linked_worktree_of(worktree: &Path, main_checkout: &Path) -> bool {
    // A bare repository has no index, and no worktree has copies of the files next to it.
    main_checkout.join(".git/index").exists()
        && read_git_link(worktree).is_some_and(|target| target.starts_with(main_checkout.join(".git/worktrees")))
}

/// Returns the canonical directory that the `.git` file of `worktree` points to.
fn read_git_link(worktree: &Path) -> Option<PathBuf> {
    let (file, _) = quiver_os::open_file(&worktree.join(".git")).ok()?;
    let mut link = String::new();
    file.take(4096).read_to_string(&mut link).ok()?;
    quiver_os::canonicalize_path(&worktree.join(link.strip_prefix("gitdir:")?.trim())).ok()
}

fn format_display_path(path: &Path, project_root: &Path) -> String {
    let make_relative =
        |base: &Path| Some(String::from_utf8_lossy(&quiver_tree::to_tree_path(base, path)?).into_owned());
    make_relative(project_root)
        .or_else(|| Some(format!("~/{}", make_relative(&std::env::home_dir()?)?)))
        .unwrap_or_else(|| path.to_string_lossy().into_owned())
}
