//! Names that both the API and Python accept.

use std::collections::{HashMap, HashSet};

/// The API's limit was 64 until recently, and some gateways keep it.
const MAX_LENGTH: usize = 64;
const RESERVED: &str = "False None True and as assert async await break class continue def del elif else except finally for from \
    global if import in is lambda nonlocal not or pass raise return try while with yield \
    print json asyncio code_execution bash_code_execution text_editor_code_execution";

pub fn python_name(name: &str) -> String {
    let mut mapped: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(MAX_LENGTH).collect();
    if mapped.starts_with(|c: char| c.is_ascii_digit()) || mapped.is_empty() {
        mapped.insert(0, '_');
    }
    if RESERVED.split(' ').any(|word| word == mapped) {
        mapped.push('_');
    }
    mapped.truncate(MAX_LENGTH);
    mapped
}

/// A distinct name for each `(server, tool)`. Every tool in a clash gets its server's name in front,
/// so that none takes over the rules of another.
pub fn assign(tools: &[(&str, &str)], mut taken: HashSet<String>) -> Vec<String> {
    let mut uses: HashMap<String, usize> = taken.iter().map(|name| (name.clone(), 1)).collect();
    tools.iter().for_each(|(_, tool)| *uses.entry(python_name(tool)).or_default() += 1);
    let is_unique = |tool: &str| uses[&python_name(tool)] == 1;
    taken.extend(tools.iter().filter(|(_, tool)| is_unique(tool)).map(|(_, tool)| python_name(tool)));
    let name = |(server, tool): &(&str, &str)| {
        if is_unique(tool) {
            return python_name(tool);
        }
        let qualified = python_name(&format!("{server}_{tool}"));
        let numbered = (2..).map(|n| format!("{}_{n}", &qualified[..qualified.len().min(MAX_LENGTH - 6)]));
        std::iter::once(qualified.clone()).chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    tools.iter().map(name).collect()
}
