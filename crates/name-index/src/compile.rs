//! Compiles a query into a [`Predicate`] for one tree, precomputing the conditions that span blocks.

use std::ops::Range;

use bstr::ByteSlice;
use quiver_tree::{DirectoryId, ENTRIES_PER_BLOCK, EntryId};
use rayon::prelude::*;

use crate::evaluate::{ScratchBuffers, TreeEvaluator, count_useful_threads, filter_mask};
use crate::fold::FoldOptions;
use crate::matcher::TextMatcher;
use crate::needle::Needle;
use crate::predicate::Predicate;
use crate::summary::{BLOCKS_PER_GROUP, EntryMask, iter_block_masks, iter_entry_ids, iter_group_blocks};
use crate::{DuplicateKey, NumericField, QueryNode, RegexError, TextPattern};

/// The inputs to compilation other than the tree.
pub(crate) struct CompileContext<'a> {
    /// Every tree of the search, because `dupe:` compares entries across trees.
    pub evaluators: &'a [TreeEvaluator<'a>],
    pub should_stop: &'a (dyn Fn() -> bool + Sync),
}

impl TreeEvaluator<'_> {
    /// Compiles `node` for this tree. After cancellation, the remaining nodes match nothing.
    pub fn compile_node(&self, node: &QueryNode, context: &CompileContext<'_>) -> Result<Predicate, RegexError> {
        if (context.should_stop)() {
            return Ok(Predicate::Any(Vec::new()));
        }
        let compile_all = |nodes: &[QueryNode]| {
            nodes.iter().map(|node| self.compile_node(node, context)).collect::<Result<Vec<_>, _>>()
        };
        Ok(match node {
            QueryNode::All(nodes) => Predicate::all_of(compile_all(nodes)?),
            QueryNode::Any(nodes) => Predicate::Any(compile_all(nodes)?),
            QueryNode::Not(node) => Predicate::Not(self.compile_node(node, context)?.into()),
            QueryNode::Directory => Predicate::Directory,
            QueryNode::Text(text) if text.match_path => self.compile_path_predicate(TextMatcher::new(text)?, text),
            QueryNode::Text(text) => self.compile_name_predicate(TextMatcher::new(text)?),
            QueryNode::Numeric(NumericField::Depth, None) => Predicate::EntrySet(self.create_empty_set()),
            QueryNode::Numeric(NumericField::Depth, Some(range)) => Predicate::EntrySet(self.select_by_depth(range)),
            QueryNode::Numeric(field, range) => Predicate::Numeric(*field, range.clone()),
            QueryNode::Attributes(bits) => Predicate::Attributes(*bits),
            QueryNode::Child(node) => Predicate::EntrySet(self.select_parents_of(&self.compile_node(node, context)?)),
            QueryNode::Parent(text) => Predicate::EntrySet(self.select_children_of(text)?),
            QueryNode::Duplicate(key) => Predicate::EntrySet(self.find_duplicates(*key, context.evaluators)),
        })
    }

    /// Returns the set of entries whose depth from the filesystem's root is in `range`.
    fn select_by_depth(&self, range: &Range<i64>) -> Vec<EntryMask> {
        let mut set = self.create_empty_set();
        let base_depth = self.tree.root().ancestors().count() as i64;
        self.summary.walk_directories(self.tree, DirectoryId::ROOT, |directory, relative_depth| {
            let depth = base_depth + i64::from(relative_depth);
            if range.contains(&depth) {
                self.add_children(&mut set, directory);
            }
            depth < range.end
        });
        set
    }

    /// Returns the set of directories that have a direct child satisfying `predicate`.
    fn select_parents_of(&self, predicate: &Predicate) -> Vec<EntryMask> {
        let mut set = self.create_empty_set();
        for child in iter_set_entries(&self.select_entries(predicate)) {
            if let Some(parent) = self.tree.get_directory_entry_id(self.tree.get_entry(child).parent()) {
                insert_entry(&mut set, parent);
            }
        }
        set
    }

    /// Returns the set of direct children of the directories whose path matches `pattern`.
    fn select_children_of(&self, pattern: &TextPattern) -> Result<Vec<EntryMask>, RegexError> {
        let matcher = TextMatcher::new(pattern)?;
        // The root has no entry, so it is matched separately, without its trailing `/` unless that is the whole path.
        let root_path = self.get_directory_path(DirectoryId::ROOT);
        let is_root_match = matcher.is_match(&root_path[..root_path.len().max(2) - 1], &mut Vec::new());
        let mut set = self.select_children_of_matches(self.compile_path_predicate(matcher, pattern));
        if is_root_match {
            self.add_children(&mut set, DirectoryId::ROOT);
        }
        Ok(set)
    }

    /// Returns the set of direct children of the directories that satisfy `predicate`.
    fn select_children_of_matches(&self, predicate: Predicate) -> Vec<EntryMask> {
        let mut set = self.create_empty_set();
        for id in iter_set_entries(&self.select_entries(&Predicate::all_of(vec![Predicate::Directory, predicate]))) {
            if let Some(directory) = self.tree.get_entry(id).directory_id() {
                self.add_children(&mut set, directory);
            }
        }
        set
    }

    /// Returns the set of all entries below `directory`.
    pub fn collect_descendants(&self, directory: DirectoryId) -> Vec<EntryMask> {
        let mut set = self.create_empty_set();
        self.add_descendants(&mut set, vec![directory]);
        set
    }

    /// Adds all entries below `directories` to `set`.
    fn add_descendants(&self, set: &mut [EntryMask], mut directories: Vec<DirectoryId>) {
        let mut is_visited = vec![false; self.tree.directory_id_count()];
        // In breadth-first order no read depends on the previous one, so their cache misses overlap.
        let mut next_index = 0;
        while let Some(&directory) = directories.get(next_index) {
            next_index += 1;
            if std::mem::replace(&mut is_visited[directory.index()], true) {
                continue;
            }
            for (block, mask) in iter_block_masks(self.tree.get_child_range(directory)) {
                set[block] |= mask;
                let subdirectories = iter_entry_ids(block, mask & self.summary.blocks[block].directory_mask);
                directories.extend(subdirectories.filter_map(|id| self.tree.get_entry(id).directory_id()));
            }
        }
    }

    fn compile_name_predicate(&self, matcher: TextMatcher) -> Predicate {
        let mut predicates = vec![self.compile_needle_predicate(&matcher.needles)];
        if !matcher.is_needle_sufficient {
            predicates.push(Predicate::Name(matcher));
        }
        Predicate::all_of(predicates)
    }

    /// Compiles a test for the longest of `needles`, and for the extension that one of them may end with. It is exact
    /// for a single needle.
    fn compile_needle_predicate(&self, needles: &[Vec<u8>]) -> Predicate {
        if needles.is_empty() {
            return Predicate::All(Vec::new());
        }
        let mut candidates = self.summary.find_candidate_blocks(needles);
        let mut predicates = Vec::new();
        let suffixes = needles.iter().filter_map(|needle| Some(&needle[needle.rfind_byte(b'.')?..]));
        let extension = suffixes.map(Needle::new).find_map(|needle| Some((needle.extension?, needle)));
        let extension_key = extension.as_ref().map(|&(key, _)| key);
        if let Some((key, needle)) = extension {
            for (group, bits) in candidates.iter_mut().enumerate() {
                for block in iter_group_blocks(group, *bits) {
                    if self.summary.blocks[block].extensions.get_mask(key) == Some(0) {
                        *bits &= !(1 << (block % BLOCKS_PER_GROUP));
                    }
                }
            }
            predicates.push(Predicate::Needle(needle, candidates.clone()));
        }
        let is_untested = |needle: &&Vec<u8>| extension_key.is_none() || Needle::new(needle).extension != extension_key;
        if let Some(longest) = needles.iter().filter(is_untested).max_by_key(|needle| needle.len()) {
            predicates.push(Predicate::Needle(Needle::new(longest), candidates));
        }
        Predicate::All(predicates)
    }

    /// Compiles a match on absolute paths for a literal that also matches every path below one that it matches.
    ///
    /// Only the entries in whose name the literal can end are tested, and their descendants are added untested. Returns
    /// `None` for any other pattern.
    fn compile_subtree_predicate(&self, matcher: &TextMatcher) -> Option<Predicate> {
        let needle = matcher.get_prefix_closed_needle()?;
        // Each component becomes a needle that is anchored where a separator was.
        let needle_text = needle.strip_prefix(b"\0").unwrap_or(needle);
        let mut separators = needle_text.rfind_iter("/").filter(|&offset| offset + 1 < needle_text.len());
        let last_start = separators.next();
        let last_component = needle_text[last_start.unwrap_or(0)..].replace("/", "\0");
        if last_component.iter().all(|&byte| byte == 0) {
            return None;
        }
        if matcher.is_match(&self.get_directory_path(DirectoryId::ROOT), &mut Vec::new()) {
            return Some(Predicate::All(Vec::new()));
        }
        let mut predicates = vec![self.compile_needle_predicate(&[last_component])];
        if let Some(end) = last_start.filter(|&end| end > 0) {
            let parent_component = needle_text[separators.next().unwrap_or(0)..=end].replace("/", "\0");
            let parent_predicate = self.compile_needle_predicate(&[parent_component]);
            let mut children = self.select_children_of_matches(parent_predicate);
            self.add_children(&mut children, DirectoryId::ROOT);
            predicates.push(Predicate::EntrySet(children));
        }
        let is_exact = matcher.is_needle_sufficient && !needle.contains(&b'/') && !needle.contains(&0);
        let mut set = self.select_entries(&Predicate::all_of(predicates));
        let mut directories = Vec::new();
        let mut scratch = ScratchBuffers::default();
        for (block, mask) in set.iter_mut().enumerate() {
            let directory_mask = if *mask == 0 { 0 } else { self.summary.blocks[block].directory_mask };
            for id in iter_entry_ids(block, *mask & directory_mask) {
                if is_exact || self.is_path_match(matcher, id, b"/", &mut scratch) {
                    directories.extend(self.tree.get_entry(id).directory_id());
                }
            }
            if !is_exact {
                *mask = filter_mask(block, *mask, |id| self.is_path_match(matcher, id, b"", &mut scratch));
            }
        }
        self.add_descendants(&mut set, directories);
        Some(Predicate::EntrySet(set))
    }

    /// Compiles a match on absolute paths, with prefilters, because building every path would take 50 ms.
    ///
    /// A needle component without a separator lies within one name, so it is in the name of the entry or of an
    /// ancestor.
    fn compile_path_predicate(&self, matcher: TextMatcher, text: &TextPattern) -> Predicate {
        if let Some(predicate) = self.compile_subtree_predicate(&matcher) {
            return predicate;
        }
        let mut components: Vec<&[u8]> = matcher.needles.iter().flat_map(|needle| needle.split_str("/")).collect();
        let is_single_component = components.len() == 1 && !text.at_start && !components[0].starts_with(b"\0");
        for component in &mut components {
            *component = component.strip_prefix(b"\0").unwrap_or(component);
        }
        components.retain(|component| component.iter().any(|&byte| byte != 0));
        components.sort_by_key(|component| std::cmp::Reverse((component.ends_with(b"\0"), component.len())));
        let mut root = Vec::new();
        FoldOptions::default().append_folded(&self.get_directory_path(DirectoryId::ROOT), &mut root);
        let prefilters = components.iter().filter(|component| !root.contains_str(component)).take(2).map(|component| {
            let name_predicate = self.compile_needle_predicate(&[component.to_vec()]);
            if component.ends_with(b"\0") {
                return name_predicate;
            }
            let mut set = self.select_entries(&name_predicate);
            let directories: Vec<DirectoryId> =
                iter_set_entries(&set).filter_map(|id| self.tree.get_entry(id).directory_id()).collect();
            self.add_descendants(&mut set, directories);
            Predicate::EntrySet(set)
        });
        let mut predicates: Vec<Predicate> = prefilters.collect();
        if !(is_single_component && matcher.is_needle_sufficient) {
            predicates.push(Predicate::Path(matcher));
        }
        Predicate::all_of(predicates)
    }

    /// Returns a hash of the `key` of entry `id`, or `None` if the entry has no such key. `scratch` is a reusable buffer.
    fn hash_duplicate_key(&self, key: DuplicateKey, id: EntryId, scratch: &mut Vec<u8>) -> Option<u64> {
        let entry = self.tree.get_entry(id);
        let name = self.tree.get_name(entry);
        let text = match key {
            DuplicateKey::Attributes => return Some(self.get_attributes(id).into()),
            DuplicateKey::Numeric(field) => return self.get_numeric_value(field, id).map(|value| value as u64),
            DuplicateKey::Stem if entry.directory_id().is_none() => {
                &name[..name.rfind_byte(b'.').filter(|&dot| dot > 0).unwrap_or(name.len())]
            }
            DuplicateKey::Name | DuplicateKey::Stem => name,
        };
        scratch.clear();
        FoldOptions { preserve_case: false, preserve_diacritics: true }.append_folded(text, scratch);
        Some(xxhash_rust::xxh3::xxh3_64(scratch))
    }

    /// Returns the set of this tree's entries that share `duplicate_key` with another entry in any of `evaluators`.
    fn find_duplicates(&self, duplicate_key: DuplicateKey, evaluators: &[TreeEvaluator<'_>]) -> Vec<EntryMask> {
        let mut keys: Vec<(u64, Option<EntryId>)> = Vec::new();
        for evaluator in evaluators {
            let is_this_tree = std::ptr::eq(evaluator.tree, self.tree);
            keys.par_extend(evaluator.summary.blocks.par_iter().enumerate().flat_map_iter(|(block_index, block)| {
                let mut folded = Vec::new();
                iter_entry_ids(block_index, block.live_mask).filter_map(move |id| {
                    Some((evaluator.hash_duplicate_key(duplicate_key, id, &mut folded)?, is_this_tree.then_some(id)))
                })
            }));
        }
        keys.par_sort_unstable_by_key(|&(key, _)| key);
        let mut set = self.create_empty_set();
        let duplicates = keys.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1).flatten();
        for id in duplicates.filter_map(|&(_, id)| id) {
            insert_entry(&mut set, id);
        }
        set
    }

    fn select_entries(&self, predicate: &Predicate) -> Vec<EntryMask> {
        let candidates = self.find_candidate_blocks(predicate);
        let min_group_count = if count_useful_threads(&candidates) == 1 { usize::MAX } else { 1 };
        let mut set = self.create_empty_set();
        let groups = set.par_chunks_mut(BLOCKS_PER_GROUP).enumerate().with_min_len(min_group_count);
        groups.for_each_init(ScratchBuffers::default, |scratch, (group, masks)| {
            self.evaluate_group(predicate, group, candidates[group], scratch, |block, matched| {
                masks[block % BLOCKS_PER_GROUP] = matched;
            });
        });
        set
    }

    fn create_empty_set(&self) -> Vec<EntryMask> {
        vec![0; self.summary.blocks.len()]
    }

    fn add_children(&self, set: &mut [EntryMask], directory: DirectoryId) {
        for (block, mask) in iter_block_masks(self.tree.get_child_range(directory)) {
            set[block] |= mask;
        }
    }
}

fn insert_entry(set: &mut [EntryMask], id: EntryId) {
    set[id.index() / ENTRIES_PER_BLOCK] |= 1 << (id.index() % ENTRIES_PER_BLOCK);
}

fn iter_set_entries(set: &[EntryMask]) -> impl Iterator<Item = EntryId> {
    set.iter().enumerate().flat_map(|(block, &mask)| iter_entry_ids(block, mask))
}
