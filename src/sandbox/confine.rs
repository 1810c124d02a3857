//! The operating system's part of the sandbox.
//!
//! On Linux the runner starts under Landlock, which lets it read its own installation and nothing
//! else. It has to fork, so the seccomp filter is built here and each job's process installs it
//! before it reads its code. On macOS each job's process enters a Seatbelt profile instead.

use std::{
    io,
    process::{Child, Command},
};

use serde::Serialize;

use super::Python;

/// What a job's process applies to itself.
#[derive(Debug, Default, Serialize)]
pub struct Rules {
    seccomp: Vec<u8>,
    seatbelt: String,
}

#[cfg(target_os = "linux")]
pub fn spawn(python: &Python, mut command: Command) -> io::Result<(Child, Rules)> {
    let rules = Rules { seccomp: linux::filter().map_err(io::Error::other)?, ..Rules::default() };
    // Landlock binds the thread that asks for it, and that thread's children.
    let child = std::thread::scope(|scope| {
        let restricted =
            scope.spawn(|| linux::restrict_files(python).map_err(io::Error::other).and_then(|()| command.spawn()));
        restricted.join().unwrap_or_else(|_| Err(io::Error::other("the confining thread failed")))
    });
    Ok((child?, rules))
}

#[cfg(target_os = "macos")]
pub fn spawn(python: &Python, mut command: Command) -> io::Result<(Child, Rules)> {
    let system = ["/usr/lib", "/System/Library", "/usr/share/zoneinfo"].map(std::path::PathBuf::from);
    let paths = python.paths.iter().chain(&system).filter_map(|path| path.canonicalize().ok());
    let readable: String = paths.map(|path| format!(" (subpath {:?})", path.to_string_lossy())).collect();
    let seatbelt = format!(
        "(version 1)(deny default)(allow sysctl-read)(allow file-read-metadata)(allow file-read* file-map-executable{readable})"
    );
    Ok((command.spawn()?, Rules { seatbelt, ..Rules::default() }))
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn spawn(_: &Python, _: Command) -> io::Result<(Child, Rules)> {
    Err(io::Error::other("there is no sandbox for this operating system"))
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{collections::BTreeMap, path::PathBuf};

    use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, path_beneath_rules};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    use super::Python;

    /// Where the loader and the C libraries that Python's modules link to are.
    const SYSTEM: [&str; 6] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/usr/share/zoneinfo"];

    /// Computing, memory, and reading what Landlock lets through. Anything else kills the process.
    const ALLOWED: &[i64] = &[
        libc::SYS_read,
        libc::SYS_pread64,
        libc::SYS_write,
        libc::SYS_lseek,
        libc::SYS_close,
        libc::SYS_fstat,
        libc::SYS_newfstatat,
        libc::SYS_statx,
        libc::SYS_getdents64,
        libc::SYS_readlinkat,
        libc::SYS_faccessat,
        libc::SYS_getcwd,
        libc::SYS_mmap,
        libc::SYS_munmap,
        libc::SYS_mremap,
        libc::SYS_mprotect,
        libc::SYS_madvise,
        libc::SYS_mbind,
        libc::SYS_brk,
        libc::SYS_futex,
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_sigaltstack,
        libc::SYS_clock_gettime,
        libc::SYS_clock_getres,
        libc::SYS_clock_nanosleep,
        libc::SYS_gettimeofday,
        libc::SYS_getrandom,
        libc::SYS_getpid,
        libc::SYS_gettid,
        libc::SYS_getuid,
        libc::SYS_geteuid,
        libc::SYS_getgid,
        libc::SYS_getegid,
        libc::SYS_uname,
        libc::SYS_sysinfo,
        libc::SYS_sched_getaffinity,
        libc::SYS_sched_yield,
        libc::SYS_epoll_create1,
        libc::SYS_exit,
        libc::SYS_exit_group,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_stat,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lstat,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_readlink,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_access,
    ];

    pub fn restrict_files(python: &Python) -> Result<(), RulesetError> {
        let paths = python.paths.iter().chain([&python.executable]).cloned().chain(SYSTEM.map(PathBuf::from));
        // On a kernel without Landlock this does nothing, and the self-test then fails.
        let ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V5))?.create()?;
        ruleset.add_rules(path_beneath_rules(paths, AccessFs::from_read(ABI::V5)))?.restrict_self().map(drop)
    }

    pub fn filter() -> Result<Vec<u8>, seccompiler::BackendError> {
        let when = |argument, test, value| {
            SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?])
        };
        let one_of = |values: &[u64]| {
            values.iter().map(|&value| when(1, SeccompCmpOp::Eq, value)).collect::<Result<Vec<_>, _>>()
        };
        let writing = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u64;
        let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
        rules.insert(libc::SYS_openat, vec![when(2, SeccompCmpOp::MaskedEq(writing), 0)?]);
        // Not F_SETOWN, with which a process can have signals sent to another.
        rules.insert(libc::SYS_fcntl, one_of(&[libc::F_GETFD as u64, libc::F_SETFD as u64, libc::F_GETFL as u64])?);
        rules.insert(
            libc::SYS_ioctl,
            one_of(&[libc::TCGETS as _, libc::TCGETS2 as _, libc::FIOCLEX as _, libc::TIOCGWINSZ as _])?,
        );
        let filter = SeccompFilter::new(
            rules,
            SeccompAction::KillProcess,
            SeccompAction::Allow,
            std::env::consts::ARCH.try_into()?,
        )?;
        let bytes = |step: &seccompiler::sock_filter| {
            [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
        };
        Ok(BpfProgram::try_from(filter)?.iter().flat_map(bytes).collect())
    }
}
