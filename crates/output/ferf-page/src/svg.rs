//! A flame graph as a picture with no script. A browser shows each frame's figures as its tooltip.

use std::io::{self, Write};

use super::LOOKS;
use ferf_profile::tree::ROOT;
use ferf_profile::{CallTree, Detail, Kind, printable};

/// What [`write`] needs told apart.
pub const DETAIL: Detail = Detail::STACKS;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADING: usize = 54;
const ROW: usize = 18;
/// A letter of a 12-pixel monospaced font.
const LETTER: f64 = 7.25;
const NARROWEST: f64 = 0.5;

struct Placed {
    node: u32,
    depth: usize,
    left: f64,
    width: f64,
}

/// Draws the first series.
pub fn write(profile: &CallTree, title: &str, out: &mut dyn Write) -> io::Result<()> {
    let (totals, before) = (totals(profile, false), profile.is_comparison.then(|| totals(profile, true)));
    let frames = lay_out(profile, &totals);
    let height =
        HEADING + ROW * frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(0) + MARGIN as usize;
    let (event, is_time) =
        profile.series.first().map_or((String::new(), false), |series| (series.label(), series.is_time()));

    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="12" fill="#1c1917">"##
    )?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
    let heading = format!("{} · {} of {event}", printable(title.as_bytes()), amount(totals[0], is_time));
    writeln!(
        out,
        r#"<text x="{MARGIN}" y="22" font-size="15" font-weight="bold">{}</text>"#,
        escape_markup(&heading)
    )?;
    put_legend(profile, &frames, out)?;
    if let Some(loss) = profile.loss() {
        let right = WIDTH - MARGIN;
        writeln!(
            out,
            r##"<text x="{right}" y="42" text-anchor="end" font-weight="bold" fill="#b91c1c">{loss}</text>"##
        )?;
    }

    for Placed { node, depth, left, width } in frames {
        let (function, total) = (profile.function(node), totals[node as usize]);
        let (name, top) = (function.label(), height - MARGIN as usize - ROW * (depth + 1));
        let inlined = if function.kind.is_inlined() { " (inlined)" } else { "" };
        let share = 100.0 * total as f64 / totals[0] as f64;
        let mut tip = format!("{name}{inlined}: {}, {share:.2}%", amount(total, is_time));
        let colour = match &before {
            Some(before) => {
                tip += &format!("; was {}", amount(before[node as usize], is_time));
                colour_of_change(before[node as usize], total)
            }
            None => colour_of(function.kind, &name),
        };
        write!(out, "<g><title>{}</title>", escape_markup(&tip))?;
        let drawn = if width > 3.0 { width - 1.0 } else { width };
        write!(
            out,
            r#"<rect x="{left:.1}" y="{top}" width="{drawn:.1}" height="{}" rx="2" fill="{colour}"/>"#,
            ROW - 1
        )?;
        if let Some(text) = fitted(&name, width - 6.0) {
            let style = if function.kind.is_inlined() { r#" font-style="italic""# } else { "" };
            write!(
                out,
                r#"<text x="{:.1}" y="{}"{style}>{}</text>"#,
                left + 3.0,
                top + 13,
                escape_markup(&text)
            )?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}

/// Each node's weight with that of all below it.
fn totals(profile: &CallTree, is_baseline: bool) -> Vec<u64> {
    let mut totals = Vec::from_iter(profile.own_costs(is_baseline).iter().map(|cost| cost.weight));
    for (index, node) in profile.nodes.iter().enumerate().skip(1).rev() {
        totals[node.parent as usize] = totals[node.parent as usize].saturating_add(totals[index]);
    }
    totals
}

/// The frames that are wide enough to see, with siblings in the order of their names.
fn lay_out(profile: &CallTree, totals: &[u64]) -> Vec<Placed> {
    let scale = (WIDTH - 2.0 * MARGIN) / totals[0].max(1) as f64;
    let width = |node: u32| totals[node as usize] as f64 * scale;
    let mut children = foldhash::HashMap::<u32, Vec<u32>>::default();
    for (node, number) in profile.nodes.iter().zip(0..).skip(1) {
        if width(node.parent) >= NARROWEST {
            children.entry(node.parent).or_default().push(number);
        }
    }
    let mut frames = Vec::new();
    let mut pending = vec![Placed { node: ROOT, depth: 0, left: MARGIN, width: width(ROOT) }];
    while let Some(frame) = pending.pop() {
        if frame.width < NARROWEST {
            continue;
        }
        let (mut children, mut left) = (children.remove(&frame.node).unwrap_or_default(), frame.left);
        children.sort_by_cached_key(|&child| profile.function(child).label());
        for node in children {
            pending.push(Placed { node, depth: frame.depth + 1, left, width: width(node) });
            left += width(node);
        }
        frames.push(frame);
    }
    frames
}

fn put_legend(profile: &CallTree, frames: &[Placed], out: &mut dyn Write) -> io::Result<()> {
    let is_drawn = |kind| frames.iter().any(|frame| profile.function(frame.node).kind == kind);
    let entries: Vec<(&str, String)> = match profile.is_comparison {
        true => vec![("more than before", colour_of_change(1, 3)), ("less", colour_of_change(3, 1))],
        false => LOOKS
            .iter()
            .filter(|look| is_drawn(look.kind))
            .map(|look| (look.legend, colour_of(look.kind, "")))
            .collect(),
    };
    let mut left = MARGIN;
    for (legend, colour) in entries {
        write!(out, r#"<rect x="{left:.0}" y="32" width="12" height="12" rx="2" fill="{colour}"/>"#)?;
        writeln!(out, r#"<text x="{:.0}" y="42">{legend}</text>"#, left + 17.0)?;
        left += 34.0 + LETTER * legend.len() as f64;
    }
    Ok(())
}

/// As much of a name as fits, unless that is too little to read.
fn fitted(name: &str, width: f64) -> Option<String> {
    match (width / LETTER) as usize {
        room if name.chars().count() <= room => Some(name.into()),
        ..3 => None,
        room => Some(name.chars().take(room - 1).chain(['…']).collect()),
    }
}

fn amount(weight: u64, is_time: bool) -> String {
    let units = if is_time { [" ns", " µs", " ms", " s"] } else { ["", " k", " M", " G"] };
    match (weight.max(1).ilog10() / 3).min(3) {
        0 => format!("{weight}{}", units[0]),
        step => format!("{:.2}{}", weight as f64 / 1000f64.powi(step as i32), units[step as usize]),
    }
}

fn colour_of(kind: Kind, name: &str) -> String {
    let hash = name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let [hue, saturation, lightness] = LOOKS[kind as usize].colour;
    rgb((hue + hash % 17).into(), saturation.into(), (lightness + (hash >> 8) % 7).into())
}

/// Red for more and blue for less; the greater the change, the deeper.
fn colour_of_change(before: u64, after: u64) -> String {
    let change = before.abs_diff(after) as f64 / before.max(after).max(1) as f64;
    rgb(if after > before { 4.0 } else { 212.0 }, (400.0 * change).min(85.0), 88.0 - 26.0 * change)
}

/// Many programs that show SVG do not know `hsl()`.
fn rgb(hue: f64, saturation: f64, lightness: f64) -> String {
    let lightness = lightness / 100.0;
    let reach = saturation / 100.0 * lightness.min(1.0 - lightness);
    let [red, green, blue] = [0.0, 8.0, 4.0].map(|offset| {
        let sector: f64 = (offset + hue / 30.0) % 12.0;
        (255.0 * (lightness - reach * (sector - 3.0).min(9.0 - sector).clamp(-1.0, 1.0))).round() as u8
    });
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// For the text and the attributes of HTML and XML.
fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
