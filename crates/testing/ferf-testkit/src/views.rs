//! Reads the figures back from a picture and from a Firefox profile.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::app::NAMES;
use crate::scratch::Scratch;

/// The frames of a picture: each one's tooltip, such as `main: 600.00 ms, 60.00%`.
pub fn tips(svg: &str) -> Vec<String> {
    svg.split("<title>").skip(1).map(|rest| rest.split_once("</title>").unwrap().0.to_owned()).collect()
}

/// The tooltips of the picture that `ferf flamegraph` draws with these options.
#[track_caller]
pub fn draw(scratch: &Scratch, options: &str) -> Vec<String> {
    scratch.ferf(&format!("flamegraph -o out.svg {options}")).ok();
    tips(&std::fs::read_to_string(scratch.path("out.svg")).unwrap())
}

/// The percentage of all the frames called `name`.
pub fn share(tips: &[String], name: &str) -> f64 {
    let figures =
        tips.iter().filter_map(|tip| tip.strip_prefix(name)?.strip_prefix(": ")?.split([' ', '%']).nth(2));
    figures.map(|percent| percent.parse::<f64>().unwrap()).sum()
}

/// Each thread's stacks, as the viewer finds them through the file's tables, with their weights.
pub fn firefox_stacks(scratch: &Scratch, options: &str) -> BTreeMap<String, u64> {
    let text = scratch.ferf(&format!("export {NAMES} {options} --format firefox -")).ok();
    let file: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(file["meta"]["interval"], 1.0);
    let mut stacks = BTreeMap::new();
    for thread in file["threads"].as_array().unwrap() {
        let cell = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
        for sample in 0..thread["samples"]["length"].as_u64().unwrap() {
            let rows = std::iter::successors(cell("samples", "stack", sample), |&row| {
                cell("stackTable", "prefix", row)
            });
            let name = |row| {
                cell("funcTable", "name", cell("frameTable", "func", cell("stackTable", "frame", row)?)?)
            };
            let mut names = Vec::from_iter(
                rows.map(|row| thread["stringArray"][name(row).unwrap() as usize].as_str().unwrap()),
            );
            names.push(thread["name"].as_str().unwrap());
            names.reverse();
            *stacks.entry(names.join(";")).or_default() += cell("samples", "weight", sample).unwrap();
        }
    }
    stacks
}
