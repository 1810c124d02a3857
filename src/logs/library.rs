//! Where sessions are kept, which of them this installation wrote, and what there is to open.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::Header;

pub struct Folders {
    pub config: PathBuf,
    pub data: PathBuf,
    pub claude: PathBuf,
}

/// A line of the list of journals written here. A copy of one, or a file in its place, is not it.
#[derive(Serialize, Deserialize)]
struct Written {
    id: String,
    path: PathBuf,
    resumable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shelf {
    Saved,
    ClaudeCode,
}

#[derive(Debug, Clone)]
pub struct Listed {
    pub shelf: Shelf,
    pub path: PathBuf,
    pub modified: SystemTime,
    pub size: u64,
}

pub(super) fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

impl Folders {
    pub fn find() -> io::Result<Self> {
        let no_home = || io::Error::other("there is no home folder: set HOME");
        let ours = directories::ProjectDirs::from("", "", "callscope").ok_or_else(no_home)?;
        let home = directories::BaseDirs::new().ok_or_else(no_home)?;
        let claude =
            std::env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| home.home_dir().join(".claude"), PathBuf::from);
        Ok(Self { config: ours.config_dir().to_owned(), data: ours.data_dir().to_owned(), claude })
    }

    pub fn new_session_path(&self, header: &Header) -> PathBuf {
        let time = header.at.map(|at| at.timestamp().strftime("%Y%m%d-%H%M%S").to_string()).unwrap_or_default();
        self.data.join("sessions").join(format!("{time}-{}.jsonl", &header.id[..6]))
    }

    fn list_path(&self) -> PathBuf {
        self.data.join("written.jsonl")
    }

    /// Notes that we are about to write this journal. Its folder need not exist yet.
    pub fn remember(&self, header: &Header, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        create_private_folder(folder)?;
        create_private_folder(&self.data)?;
        let path = folder.canonicalize()?.join(path.file_name().unwrap_or_default());
        let resumable = header.origin.is_resumable();
        let line = serde_json::to_string(&Written { id: header.id.clone(), path, resumable })?;
        // The line feed goes first, in case the last line was torn.
        OpenOptions::new().create(true).append(true).open(self.list_path())?.write_all(format!("\n{line}").as_bytes())
    }

    fn written(&self) -> Vec<Written> {
        let list = fs::read_to_string(self.list_path()).unwrap_or_default();
        list.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn wrote(&self, header: &Header, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|path| self.written().iter().any(|written| written.id == header.id && written.path == path))
    }

    /// The session of `run` or `fork` that was written to last.
    pub fn latest_resumable(&self) -> Option<PathBuf> {
        let paths = self.written().into_iter().filter(|written| written.resumable).map(|written| written.path);
        paths
            .filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path)))
            .max_by_key(|(modified, _)| *modified)
            .map(|(_, path)| path)
    }

    /// Saved sessions and Claude Code transcripts, newest first.
    pub fn list(&self) -> Vec<Listed> {
        let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_log = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "jsonl");
        let own = self.data.join("sessions");
        let own = own.canonicalize().unwrap_or(own);
        let saved: std::collections::BTreeSet<_> =
            inside(own).filter(is_log).chain(self.written().into_iter().map(|written| written.path)).collect();
        let is_subagent =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"));
        let transcripts =
            inside(self.claude.join("projects")).flat_map(inside).filter(|path| is_log(path) && !is_subagent(path));
        let shelved =
            saved.into_iter().map(|path| (Shelf::Saved, path)).chain(transcripts.map(|path| (Shelf::ClaudeCode, path)));
        let describe = |(shelf, path): (Shelf, PathBuf)| {
            let meta = path.metadata().ok().filter(|meta| meta.is_file() && meta.len() > 0)?;
            Some(Listed { shelf, path, modified: meta.modified().ok()?, size: meta.len() })
        };
        let mut listed: Vec<_> = shelved.filter_map(describe).collect();
        listed.sort_by_key(|listed| std::cmp::Reverse(listed.modified));
        listed
    }
}
