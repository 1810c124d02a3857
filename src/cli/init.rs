//! `init` and `man`.

use std::io::{self, Write};

use anyhow::Context;
use clap::CommandFactory;

use super::{Cli, Outcome, print};

const FILE: &str = "callscope.toml";

pub fn init() -> Outcome {
    let written = std::fs::File::create_new(FILE).and_then(|mut file| file.write_all(include_bytes!("starter.toml")));
    written.with_context(|| format!("cannot write {FILE}"))?;
    print(|out| {
        writeln!(
            out,
            "Wrote {FILE}. With ANTHROPIC_API_KEY set, run it:\n\n  callscope run --config {FILE} \"What time is it? Ask me whether that is too late for tea.\""
        )
    })
}

/// One page for everything: the overview, then each command's options as a section.
pub fn man_page(out: &mut dyn Write) -> io::Result<()> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let page = clap_mangen::Man::new(cli.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    for command in cli.get_subcommands() {
        let (mut text, page) = (Vec::new(), clap_mangen::Man::new(command.clone()));
        page.render_synopsis_section(&mut text)?;
        page.render_description_section(&mut text)?;
        page.render_options_section(&mut text)?;
        writeln!(out, ".SH \"CALLSCOPE {}\"", command.get_name().to_uppercase())?;
        String::from_utf8_lossy(&text)
            .lines()
            .try_for_each(|line| writeln!(out, "{}", if line.starts_with(".SH") { ".PP" } else { line }))?;
    }
    page.render_extra_section(out)
}
