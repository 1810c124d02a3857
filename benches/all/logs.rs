//! Transcripts of 1 MB to 1 GB with a warm cache. `CALLSCOPE_BENCH_GB` sets the largest size.

use crate::{
    inputs::{LAST_WORDS, NEEDLE, write_transcript},
    measure::*,
    support::{
        home::{BINARY, Home},
        pty::Term,
    },
};

pub fn run() {
    let home = Home::new();
    let largest = std::env::var("CALLSCOPE_BENCH_GB").map_or(1, |gigabytes| gigabytes.parse().unwrap());
    for megabytes in [1, 100, largest * 1000] {
        write_transcript(&home.path("log.jsonl"), megabytes * 1_000_000);
        std::fs::File::open(home.path("log.jsonl")).unwrap().sync_all().unwrap();
        println!("{megabytes} MB");
        on_screen(&home);
        beside(
            &home,
            &["stats", "log.jsonl"],
            &["jq", "-c", ".type", "log.jsonl"],
            if megabytes > 100 { 1 } else { 5 },
        );
        beside(&home, &["grep", NEEDLE, "log.jsonl"], &["rg", "-c", NEEDLE, "log.jsonl"], 9);
        beside(&home, &["grep", "-i", "얼룩말", "log.jsonl"], &["rg", "-ci", "얼룩말", "log.jsonl"], 9);
        if megabytes <= 100 {
            beside(
                &home,
                &["export", "log.jsonl", "--format", "html", "-o", "page.html"],
                &["claude-code-log", "log.jsonl", "-o", "peer.html"],
                1,
            );
        }
    }
}

fn on_screen(home: &Home) {
    let command = home.command(&["log.jsonl"]);
    row("  first screen", ms(first_screen(&command, "Please", 7)));
    let at_once = median(7, || {
        let mut term = Term::start(&command, 160, 50);
        term.wait_for("Please");
        timed(|| _ = term.send("G").wait_for(LAST_WORDS))
    });
    row("  G, right after it", ms(at_once));
    let mut term = Term::start(&command, 160, 50);
    let indexed =
        timed(|| _ = term.wait_for("Please").wait_until("the end of indexing", |screen| !screen.contains("indexing")));
    let search = median(5, || {
        term.send("g")
            .wait_until("the start", |screen| !screen.contains(NEEDLE))
            .send("/zebrafis")
            .wait_for("zebrafis");
        timed(|| {
            _ = term.send("h\r").wait_until("the match", |screen| screen.contains(NEEDLE) && !screen.contains("Search"))
        })
    });
    row(
        "  indexed on screen",
        format!("{}, peak {:.0} MB", ms(indexed), megabytes_of(term.child.process_id().unwrap(), "VmHWM")),
    );
    row("  search on screen, to a match 90% of the way in", ms(search));
}

fn beside(home: &Home, ours: &[&str], peer: &[&str], peer_runs: usize) {
    let own = usage(home, peer_runs.max(5), &[&[BINARY], ours].concat());
    let against = is_installed(peer[0]).then(|| usage(home, peer_runs, peer)).map(|theirs| {
        format!(
            "; {} {}, {} MB; ratio {:.3}",
            peer[0],
            ms(theirs.wall),
            theirs.megabytes,
            own.wall.div_duration_f64(theirs.wall)
        )
    });
    row(
        &format!("  {}", ours[..ours.len().min(3)].join(" ")),
        format!("{}, {} MB{}", ms(own.wall), own.megabytes, against.unwrap_or_default()),
    );
}
