//! The grammar of `-e` (see `perf-list(1)`), with no knowledge of any machine.
//!
//! ```text
//! list  = item {"," item}
//! item  = event | [name] "{" event {"," event} "}" [":" modifiers]
//! event = what ["/" [term {"," term}] "/"] [[":"] modifiers]
//! what  = name | system ":" name | "mem:" address ["/" length] [":" access]
//! term  = name ["=" value]
//! ```

const MODIFIERS: &str = "ukhpPGHSDIWebRX";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Item<'a> {
    /// The name before the braces, if there are braces.
    pub group: Option<&'a str>,
    pub events: Vec<Spec<'a>>,
    pub modifiers: &'a str,
}

/// One event as it was written.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Spec<'a> {
    pub text: &'a str,
    pub what: What<'a>,
    /// `None` without slashes.
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum What<'a> {
    /// An event or, before slashes, perhaps a PMU.
    Name(&'a str),
    Tracepoint(&'a str, &'a str),
    Breakpoint {
        address: &'a str,
        length: Option<&'a str>,
        access: Option<&'a str>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Term<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
}

pub(super) fn list(text: &str) -> Result<Vec<Item<'_>>, String> {
    whole(text, |parser| parser.separated(Parser::item))
}

/// The contents of a file in a PMU's `events` folder.
pub(super) fn terms(text: &str) -> Result<Vec<Term<'_>>, String> {
    whole(text, |parser| parser.separated(Parser::term))
}

fn whole<'a, T>(text: &'a str, rule: impl FnOnce(&mut Parser<'a>) -> Expected<T>) -> Result<T, String> {
    let mut parser = Parser { rest: text };
    let expected = match rule(&mut parser) {
        Ok(parsed) if parser.rest.trim().is_empty() => return Ok(parsed),
        Ok(_) => "a comma",
        Err(expected) => expected,
    };
    Err(match parser.rest {
        "" => format!("expected {expected} at the end"),
        rest => format!("expected {expected} at `{rest}`"),
    })
}

/// The error is what should have come next.
type Expected<T> = Result<T, &'static str>;

#[derive(Clone, Copy)]
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn accept(&mut self, text: &str) -> bool {
        self.rest.trim_start().strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> Option<&'a str> {
        let rest = self.rest.trim_start();
        let end = rest.find(|c: char| !c.is_alphanumeric() && !"_-.*?[]!".contains(c)).unwrap_or(rest.len());
        (end > 0).then(|| {
            self.rest = &rest[end..];
            &rest[..end]
        })
    }

    /// Takes `before` and a word, if the word passes `test`.
    fn word_after(&mut self, before: &str, test: impl Fn(&str) -> bool) -> Option<&'a str> {
        let mut ahead = *self;
        let word = ahead.accept(before).then(|| ahead.word()).flatten().filter(|word| test(word))?;
        *self = ahead;
        Some(word)
    }

    fn separated<T>(&mut self, rule: impl Fn(&mut Self) -> Expected<T>) -> Expected<Vec<T>> {
        let mut all = vec![rule(self)?];
        while self.accept(",") {
            all.push(rule(self)?);
        }
        Ok(all)
    }

    fn item(&mut self) -> Expected<Item<'a>> {
        let mut ahead = *self;
        let name = ahead.word().unwrap_or_default();
        if !ahead.accept("{") {
            return Ok(Item { group: None, events: vec![self.event()?], modifiers: "" });
        }
        *self = ahead;
        let events = self.separated(Parser::event)?;
        if !self.accept("}") {
            return Err("a comma or `}`");
        }
        Ok(Item { group: Some(name), events, modifiers: self.modifiers(false)? })
    }

    fn event(&mut self) -> Expected<Spec<'a>> {
        let start = self.rest.trim_start();
        let name = self.word().ok_or("an event's name")?;
        let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
        let what = if name == "mem"
            && let Some(address) = self.word_after(":", is_number)
        {
            let length = self.word_after("/", is_number);
            let access = self.word_after(":", |word| word.chars().all(|c| "rwx".contains(c)));
            What::Breakpoint { address, length, access }
        } else if let Some(event) = self.word_after(":", |word| !are_modifiers(word)) {
            What::Tracepoint(name, event)
        } else {
            What::Name(name)
        };
        let terms = self.accept("/").then(|| self.terms_and_slash()).transpose()?;
        let modifiers = self.modifiers(terms.is_some())?;
        Ok(Spec { text: &start[..start.len() - self.rest.len()], what, terms, modifiers })
    }

    fn terms_and_slash(&mut self) -> Expected<Vec<Term<'a>>> {
        if self.accept("/") {
            return Ok(Vec::new());
        }
        let terms = self.separated(Parser::term)?;
        if self.accept("/") { Ok(terms) } else { Err("a comma or `/`") }
    }

    fn term(&mut self) -> Expected<Term<'a>> {
        let name = self.word().ok_or("a term's name")?;
        let value = if !self.accept("=") {
            None
        } else if self.accept("'") {
            let (quoted, rest) = self.rest.split_once('\'').ok_or("a closing quote")?;
            self.rest = rest;
            Some(quoted)
        } else {
            Some(self.word().ok_or("a value")?)
        };
        Ok(Term { name, value })
    }

    fn modifiers(&mut self, colon_is_optional: bool) -> Expected<&'a str> {
        if self.accept(":") {
            return self.word_after("", are_modifiers).ok_or("modifiers such as u, k or p");
        }
        Ok(colon_is_optional.then(|| self.word_after("", are_modifiers)).flatten().unwrap_or_default())
    }
}

/// No modifier but `p` may repeat, which keeps most short words free to name tracepoints.
fn are_modifiers(word: &str) -> bool {
    word.chars().all(|c| MODIFIERS.contains(c) && (c == 'p' || word.matches(c).count() == 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn only(text: &str) -> Spec<'_> {
        list(text).unwrap().remove(0).events.remove(0)
    }

    #[test]
    fn each_form_is_told_apart() {
        assert_eq!(only("cycles:upp").what, What::Name("cycles"));
        assert_eq!(only("sched:sched_*:k").what, What::Tracepoint("sched", "sched_*"));
        let breakpoint = only("mem:0x10/8:rw/period=2/u");
        assert_eq!(
            breakpoint.what,
            What::Breakpoint { address: "0x10", length: Some("8"), access: Some("rw") }
        );
        assert_eq!(breakpoint.modifiers, "u");
        let terms = only("cpu/inv, name='a/b,c'/").terms.unwrap();
        assert_eq!(terms, [Term { name: "inv", value: None }, Term { name: "name", value: Some("a/b,c") }]);
    }

    #[test]
    fn mistakes_are_located() {
        assert_eq!(list("cpu/event=1").unwrap_err(), "expected a comma or `/` at the end");
        assert_eq!(list("{a,{b}}").unwrap_err(), "expected an event's name at `{b}}`");
        assert_eq!(list("cpu//z").unwrap_err(), "expected a comma at `z`");
    }

    const EVENT: &str = "(cs|a:b_c|mem:0x1(/4)?(:w)?|cpu)(/(x=1(,y)?)?/)?(:(u|kp|S))?";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn events_keep_their_text_and_groups(
            groups in prop::collection::vec(prop::collection::vec(EVENT, 1..4), 1..4),
        ) {
            let written: Vec<_> = groups.iter().map(|group| format!("{{{}}}", group.join(","))).collect();
            let written = written.join(", ");
            let items = list(&written).unwrap();
            let read: Vec<Vec<_>> = items.iter().map(|item| item.events.iter().map(|e| e.text).collect()).collect();
            prop_assert_eq!(read, groups);
        }

        #[test]
        fn any_text_parses_or_says_what_it_expected(text in "[a-cé0-1:/{},=' upm]{0,16}") {
            match list(&text) {
                Ok(items) => prop_assert!(items.iter().flat_map(|item| &item.events).all(|e| text.contains(e.text))),
                Err(why) => prop_assert!(why.starts_with("expected ")),
            }
        }
    }
}
