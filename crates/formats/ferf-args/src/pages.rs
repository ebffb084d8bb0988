//! Manual pages, in roff.

use std::io;
use std::path::Path;

use crate::Manual;

/// Text that roff takes for no request, and whose dashes can be pasted into a shell.
fn escaped(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq").replace('`', "\\(ga");
    format!("\\&{}", text.replace('\n', " "))
}

fn start(name: &str, purpose: &str, usage: &str) -> String {
    let (title, version) = (name.replace(' ', "-"), env!("CARGO_PKG_VERSION"));
    let (upper, title) = (title.to_uppercase(), title.replace('-', "\\-"));
    let (purpose, name, usage) = (escaped(purpose), escaped(name), escaped(usage));
    format!(
        ".TH {upper} 1 \"\" \"ferf {version}\" \"ferf manual\"\n.nh\n.SH NAME\n{title} \\- {purpose}\n.SH SYNOPSIS\n\\fB{name}\\fR {usage}\n"
    )
}

fn section<T: AsRef<str>>(title: &str, items: impl IntoIterator<Item = (T, &'static str)>) -> String {
    let item = |(term, meaning): (T, &str)| {
        format!(".TP\n\\fB{}\\fR\n{}\n", escaped(term.as_ref()), escaped(meaning))
    };
    format!(".SH {title}\n{}", items.into_iter().map(item).collect::<String>())
}

impl Manual {
    pub fn write_pages(&self, folder: &Path) -> io::Result<()> {
        std::fs::create_dir_all(folder)?;
        let mut others = Vec::new();
        for (command, purpose) in &self.commands {
            let name = format!("ferf {}", command.name);
            let page = start(&name, purpose, command.usage)
                + &section("OPTIONS", command.offered().map(|flag| (flag.synopsis(), flag.help)))
                + &section("EXAMPLES", command.examples.iter().copied())
                + ".SH SEE ALSO\n.BR ferf (1)\n";
            let title = name.replace(' ', "-");
            std::fs::write(folder.join(format!("{title}.1")), page)?;
            others.push(format!(".BR {} (1)\n", title.replace('-', "\\-")));
        }
        let page = start("ferf", "record and analyse Linux performance profiles", self.usage)
            + &section("COMMANDS", self.purposes())
            + &section("SETTINGS IN ~/.perfconfig", self.settings.iter().copied())
            + &section("EXAMPLES", self.examples.iter().copied())
            + ".SH SEE ALSO\n"
            + &others.concat();
        std::fs::write(folder.join("ferf.1"), page)
    }
}
