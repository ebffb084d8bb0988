//! `.pgpass`: lines of `host:port:database:user:password`, where `*` matches anything.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

#[derive(Clone, Default)]
pub struct Passfile(Vec<Vec<Field>>);

#[derive(Clone, Default)]
struct Field {
    text: Vec<u8>,
    has_escape: bool,
}

impl Passfile {
    /// As in libpq, a file that is missing is empty, and one that others may read is ignored.
    pub fn read(path: &Path, warn: fn(&str)) -> Passfile {
        let Ok(metadata) = path.metadata() else { return Passfile::default() };
        let text = match metadata.is_file() {
            false => Err("it is not a regular file".to_owned()),
            true if metadata.permissions().mode() & 0o077 != 0 => {
                Err("others have access to it; run `chmod 600` on it".into())
            }
            true => std::fs::read(path).map_err(|error| error.to_string()),
        };
        let text = text.inspect_err(|why| warn(&format!("{} is ignored: {why}", path.display())));
        Passfile::parse(&text.unwrap_or_default())
    }

    fn parse(text: &[u8]) -> Passfile {
        let lines = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).split(|byte| b"\r\n".contains(byte));
        Passfile(
            lines
                .filter(|line| !line.starts_with(b"#"))
                .map(fields)
                .filter(|fields| fields.len() >= 5)
                .collect(),
        )
    }

    /// The password of the first line that matches a host, port, database and user.
    pub fn find(&self, wanted: [&str; 4]) -> Option<&[u8]> {
        let matches = |(field, wanted): (&Field, &str)| {
            field.text == wanted.as_bytes() || (field.text == b"*" && !field.has_escape)
        };
        self.0.iter().find(|line| line.iter().zip(wanted).all(matches)).map(|line| &*line[4].text)
    }
}

fn fields(line: &[u8]) -> Vec<Field> {
    let (mut fields, mut field, mut bytes) = (Vec::new(), Field::default(), line.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => fields.push(std::mem::take(&mut field)),
            b'\\' => {
                field.text.push(bytes.next().unwrap_or(byte));
                field.has_escape = true;
            }
            _ => field.text.push(byte),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::Passfile;

    #[test]
    fn the_first_matching_line_counts_whatever_wrote_the_file() {
        let clean = "db:5432:a:me:one\n#*:*:*:*:no\nshort:line\n\\*:*:*:*:star\n\\:\\:1:*:*:me:t\\:w\\\\o\n*:*:*:me:three";
        for text in [clean.to_owned(), format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n\r\n"))] {
            let file = Passfile::parse(text.as_bytes());
            assert_eq!(file.find(["db", "5432", "a", "me"]), Some(&b"one"[..]));
            assert_eq!(file.find(["::1", "1", "a", "me"]), Some(&b"t:w\\o"[..]));
            assert_eq!(file.find(["db", "5433", "a", "me"]), Some(&b"three"[..]));
            assert_eq!(file.find(["db", "5432", "a", "you"]), None);
        }
    }
}
