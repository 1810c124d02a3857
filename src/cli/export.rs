//! `export`.

use std::io::{BufWriter, Write};

use anyhow::{Context, ensure};
use clap::ValueEnum;

use super::{
    Outcome, Status,
    args::{ExportArgs, Format},
    print,
    summary::load,
};
use crate::{
    logs::{Keep, Log},
    report::{self, Privacy},
    session::Entry,
};

pub fn export(args: &ExportArgs) -> Outcome {
    let by_name = || Format::from_str(args.output.as_ref()?.extension()?.to_str()?, true).ok();
    let for_one_call = args.only.as_ref().map(|_| Format::Md);
    let format =
        args.format.or_else(by_name).or(for_one_call).context("choose --format md, html, session or request")?;
    let log = Log::open(&args.file)?;
    let (session, privacy) = (load(&log)?, if args.no_redact { Privacy::Everything } else { Privacy::Redacted });
    let find = |id: &str| {
        ensure!(matches!(format, Format::Md | Format::Html), "--only works with --format md and html");
        let call = session
            .find_call(&id.into())
            .with_context(|| format!("{} has no call {id}; `calls` and `grep` print ids", log.name))?;
        Ok(Entry::Block(session.calls[call].block))
    };
    let only = args.only.as_deref().map(find).transpose()?;
    let records = if format == Format::Session { log.records(Keep::InMemory)? } else { Vec::new() };
    let write = |out: &mut dyn Write| match format {
        Format::Md => report::write_markdown(&session, only, privacy, out),
        Format::Html => report::write_html(&session, only, privacy, out),
        Format::Session => report::write_session(records, privacy, out),
        Format::Request => report::write_request(&session, privacy, out),
    };
    let Some(path) = args.output.as_ref().filter(|path| path.as_os_str() != "-") else { return print(write) };
    let is_the_log = path.canonicalize().is_ok_and(|path| args.file.canonicalize().is_ok_and(|log| log == path));
    ensure!(!is_the_log, "{} is the log itself; name another file to write", path.display());
    let written = std::fs::File::create(path)
        .map(BufWriter::new)
        .and_then(|mut file| write(&mut file).and_then(|()| file.flush()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Status::Fine)
}
