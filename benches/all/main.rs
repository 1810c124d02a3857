//! Every feature through every interface, on the release binary, beside its peers.
//! `cargo bench` runs all sections; `cargo bench -- logs proxy` runs some. See `docs/performance.md`.

mod inputs;
mod live;
mod logs;
mod measure;
mod proxy;
mod screen;
mod shapes;

// The tests' own helpers, of which only some are needed here.
#[allow(dead_code)]
#[path = "../../tests/all/support/mod.rs"]
mod support;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let sections: [(&str, fn()); 6] = [
        ("screen", screen::run),
        ("preview", screen::preview),
        ("logs", logs::run),
        ("shapes", shapes::run),
        ("live", live::run),
        ("proxy", proxy::run),
    ];
    for (name, run) in
        sections.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        println!("\n## {name}");
        run();
    }
}
