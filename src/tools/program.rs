//! Starting a program that the config names.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::process::{Child, Command};

use crate::{process::ProcessGroup, secrets};

/// It runs with no shell, in the config's folder, without our credentials.
#[derive(Debug, Clone)]
pub struct Program {
    path: PathBuf,
    args: Vec<String>,
    env: Vec<(String, String)>,
    folder: PathBuf,
}

impl Program {
    pub fn new(words: &[String], env: Vec<(String, String)>, folder: &Path) -> Result<Self, String> {
        let (name, args) = words.split_first().ok_or("`command` is empty")?;
        let path = if name.contains(std::path::is_separator) { folder.join(name) } else { name.into() };
        Ok(Self { path, args: args.to_vec(), env, folder: folder.to_owned() })
    }

    pub fn spawn(&self, extra_env: Option<(&str, &str)>) -> Result<(ProcessGroup, Child), String> {
        let mut command = Command::new(&self.path);
        secrets::withhold_from(command.as_std_mut());
        command.args(&self.args).envs(self.env.iter().cloned()).envs(extra_env).current_dir(&self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        ProcessGroup::spawn(&mut command).map_err(|error| format!("cannot start {}: {error}", self.path.display()))
    }
}
