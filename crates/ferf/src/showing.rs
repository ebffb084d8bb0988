//! The options that say how code is shown, for `annotate`, the browsers and the page.

use std::io::IsTerminal;

use ferf_annotate::{SourceSearch, Syntax};
use ferf_text::annotation::Style;

use crate::args::Opt;

/// How code is shown.
#[derive(Default, Clone)]
pub struct Showing {
    pub style: Style,
    pub syntax: Syntax,
    pub search: SourceSearch,
    /// `None` leaves it to the layout.
    pub source: Option<bool>,
    /// `None` colours what goes to a terminal.
    pub colours: Option<bool>,
}

impl Showing {
    /// `--prefix` and `--prefix-strip`.
    pub const fn source_options<C: AsMut<Showing>>() -> [Opt<C>; 2] {
        [
            Opt::value("prefix", "dir", "look for source files under this folder", |c: &mut C, v| {
                v.store(&mut c.as_mut().search.prefix)
            }),
            Opt::value(
                "prefix-strip",
                "n",
                "with --prefix: drop the first n parts of their paths",
                |c: &mut C, v| v.number().map(|parts| c.as_mut().search.strip = parts),
            ),
        ]
    }

    pub const fn options<C: AsMut<Showing>>() -> [Opt<C>; 6] {
        [
            Opt::flag("source", "put the source between the instructions", |c, on| {
                c.as_mut().source = Some(on)
            }),
            Opt::flag("asm-raw", "show the bytes of each instruction", |c, on| {
                c.as_mut().style.shows_bytes = on
            }),
            Opt::value("disassembler-style", "syntax", "att (default) or intel", |c: &mut C, v| {
                c.as_mut().syntax = match v.text()? {
                    "att" => Syntax::Att,
                    "intel" => Syntax::Intel,
                    _ => return Err("expects att or intel".into()),
                };
                Ok(())
            })
            .short('M'),
            Opt::value(
                "percent-type",
                "type",
                "local-period (default), local-hits, global-period or global-hits",
                |c: &mut C, v| {
                    let Some((scope @ ("local" | "global"), base @ ("period" | "hits"))) =
                        v.text()?.split_once('-')
                    else {
                        return Err("expects local-period, local-hits, global-period or global-hits".into());
                    };
                    let share = &mut c.as_mut().style.share;
                    (share.is_global, share.counts_hits) = (scope == "global", base == "hits");
                    Ok(())
                },
            ),
            Opt::value(
                "stdio-color",
                "when",
                "always, never or auto (default): colour large shares",
                |c: &mut C, v| {
                    c.as_mut().colours = match v.text()? {
                        "always" | "true" => Some(true),
                        "never" | "false" => Some(false),
                        "auto" => None,
                        _ => return Err("expects always, never or auto".into()),
                    };
                    Ok(())
                },
            )
            .or_value("always"),
            Opt::lacking("objdump", "ferf has a disassembler of its own"),
        ]
    }

    pub fn is_coloured(&self) -> bool {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let suits = variable("NO_COLOR").is_none() && variable("TERM").is_some_and(|name| name != "dumb");
        self.colours.unwrap_or(suits && std::io::stdout().is_terminal())
    }
}
