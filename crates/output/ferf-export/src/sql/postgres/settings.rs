//! Where to connect and how: from the URL, then the `PG*` variables, then libpq's defaults.

use std::collections::BTreeMap;
use std::ffi::CStr;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::passfile::Passfile;

/// Each parameter that a URL may set, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 20] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcrl", "PGSSLCRL"),
    ("requiressl", "PGREQUIRESSL"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

/// Variables that choose a server or demand a safeguard, so that ignoring them would be wrong, each with the
/// values that ask for nothing.
const LACKING: [(&str, &[&str]); 9] = [
    ("PGSERVICE", &[]),
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSSLCERTMODE", &["allow"]),
    ("PGSSLNEGOTIATION", &["postgres"]),
    ("PGSSLSNI", &["1"]),
    ("PGMINPROTOCOLVERSION", &["3.0"]),
];

/// The values of `target_session_attrs`, and the SQL that is true on such a server.
const SERVER_KINDS: [(&str, Option<&str>); 6] = [
    ("any", None),
    ("prefer-standby", None),
    ("read-write", Some("current_setting('transaction_read_only') = 'off'")),
    ("read-only", Some("current_setting('transaction_read_only') = 'on'")),
    ("primary", Some("NOT pg_catalog.pg_is_in_recovery()")),
    ("standby", Some("pg_catalog.pg_is_in_recovery()")),
];

/// Where Debian's and Red Hat's servers put their socket, and where others do.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// From the least strict to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Whether SCRAM is bound to the TLS connection, which exposes anyone who relays it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Disable,
    Prefer,
    Require,
}

/// Whom to trust to vouch for the server.
#[derive(Clone)]
pub enum Roots {
    None,
    System,
    File(PathBuf),
}

#[derive(Clone, derive_more::Display)]
#[display("database `{database}` at {host}:{port}")]
pub struct Settings {
    /// A name, an address, or the folder of a Unix socket.
    pub host: String,
    host_address: Option<String>,
    pub port: u16,
    pub database: String,
    pub user: String,
    password: Option<String>,
    passfile: Passfile,
    pub options: String,
    pub application: String,
    /// For connecting and logging in.
    pub timeout: Option<Duration>,
    pub ssl_mode: SslMode,
    pub roots: Roots,
    /// The file of certificate revocation lists.
    pub revocations: Option<PathBuf>,
    /// The `x` of TLS 1.x.
    pub tls_versions: RangeInclusive<usize>,
    pub binding: Binding,
    /// The kind of server that is asked for, and the SQL that is true on it.
    pub server_kind: Option<(&'static str, &'static str)>,
    /// The files of the client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// `postgresql://[user[:password]@][host][:port][/database][?name=value&…]`
fn parse_url(url: &str) -> Result<BTreeMap<&str, String>, String> {
    let rest = url.strip_prefix("postgresql://").or(url.strip_prefix("postgres://"));
    let rest = rest.ok_or("the target must be a URL such as postgresql://user@host/database")?;
    let (credentials, rest) = match rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') {
        Some(at) => (&rest[..at], &rest[at + 1..]),
        None => ("", rest),
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (host, port) = match server.strip_prefix('[').and_then(|server| server.split_once(']')) {
        Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
        None => server.split_once(':').unwrap_or((server, "")),
    };
    let mut pairs =
        vec![("user", user), ("password", password), ("host", host), ("port", port), ("dbname", database)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or("a parameter of the URL has no `=`")?;
        if !PARAMETERS.iter().any(|known| known.0 == name) {
            let known = PARAMETERS.map(|known| known.0).join(", ");
            return Err(format!("the URL's parameter `{name}` is not supported; these are: {known}"));
        }
        pairs.push((name, value));
    }
    let decode = |(name, value)| {
        let value = percent_encoding::percent_decode_str(value)
            .decode_utf8()
            .ok()
            .filter(|value| !value.contains('\0'));
        Ok((name, value.ok_or(format!("the URL's {name} is not text"))?.into_owned()))
    };
    pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(decode).collect()
}

fn login_name() -> Option<String> {
    let (mut entry, mut strings) = (std::mem::MaybeUninit::<libc::passwd>::uninit(), [0; 16384]);
    let mut found = std::ptr::null_mut();
    // SAFETY: the pointers and the length are those of live buffers. `found` becomes null or points to
    // `entry`, filled in, whose name is a C string within `strings`.
    unsafe {
        libc::getpwuid_r(
            libc::geteuid(),
            entry.as_mut_ptr(),
            strings.as_mut_ptr(),
            strings.len(),
            &mut found,
        );
        CStr::from_ptr(found.as_ref()?.pw_name).to_str().ok().map(str::to_owned)
    }
}

impl Settings {
    /// `variable` reads the environment.
    pub fn new(
        url: &str,
        variable: &dyn Fn(&str) -> Option<String>,
        warn: fn(&str),
    ) -> Result<Settings, String> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let asks = |(name, harmless): &(&str, &[&str])| {
            variable(name).is_some_and(|value| !harmless.contains(&&*value))
        };
        if let Some((name, _)) = LACKING.into_iter().find(asks) {
            return Err(format!("{name} is set, and ferf does not support it; unset it for this command"));
        }
        let mut given = parse_url(url)?;
        // The older way to ask for TLS counts where `sslmode` is not set: in the URL, then among the variables.
        let apply_requiressl = |given: &mut BTreeMap<&str, String>| {
            if given.get("requiressl").is_some_and(|value| value.starts_with('1')) {
                given.entry("sslmode").or_insert("require".into());
            }
        };
        apply_requiressl(&mut given);
        for (name, stand_in) in PARAMETERS {
            if let Some(value) = variable(stand_in) {
                given.entry(name).or_insert(value);
            }
        }
        apply_requiressl(&mut given);
        let get = |name: &str| given.get(name).cloned();
        let in_home = |name: &str| {
            variable("HOME").map(|home| Path::new(&home).join(name)).filter(|file| file.exists())
        };
        let file = |name: &str, default: &str| get(name).map(PathBuf::from).or_else(|| in_home(default));

        if ["host", "hostaddr", "port"].iter().any(|name| get(name).is_some_and(|value| value.contains(',')))
        {
            return Err("a list of servers is not supported; name one".into());
        }
        let port = get("port")
            .map_or(Ok(5432), |port| port.parse())
            .map_err(|_| "the port is not a number up to 65535")?;
        let has_socket = |folder: &&str| socket_in(folder, port).exists();
        let host = get("host").or(get("hostaddr"));
        let host = host.unwrap_or_else(|| {
            SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or(SOCKET_FOLDERS[0]).into()
        });
        let user = get("user").or_else(login_name).ok_or("you have no user name; set PGUSER")?;
        let seconds = get("connect_timeout").map_or(Ok(30), |seconds| seconds.parse::<i32>());
        let seconds = seconds.map_err(|_| "connect_timeout is not a number of seconds")?;
        let roots = match file("sslrootcert", ".postgresql/root.crt") {
            Some(file) if file == Path::new("system") => Roots::System,
            file => file.map_or(Roots::None, Roots::File),
        };
        let ssl_mode = match (get("sslmode").as_deref(), &roots) {
            (Some("verify-full"), _) | (None, Roots::System) => SslMode::VerifyFull,
            (_, Roots::System) => return Err("sslrootcert=system needs sslmode=verify-full".into()),
            (Some("disable"), _) => SslMode::Disable,
            (Some("allow"), _) => SslMode::Allow,
            (Some("prefer") | None, _) => SslMode::Prefer,
            (Some("require"), _) => SslMode::Require,
            (Some("verify-ca"), _) => SslMode::VerifyCa,
            _ => {
                return Err(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into()
                );
            }
        };
        let identity = match (
            file("sslcert", ".postgresql/postgresql.crt"),
            file("sslkey", ".postgresql/postgresql.key"),
        ) {
            (Some(_), None) => return Err("there is a client certificate but no key; set sslkey".into()),
            (certificate, key) => certificate.zip(key),
        };
        let binding = match get("channel_binding").as_deref() {
            Some("disable") => Binding::Disable,
            Some("prefer") | None => Binding::Prefer,
            Some("require") => Binding::Require,
            _ => return Err("channel_binding must be disable, prefer or require".into()),
        };
        let kind = get("target_session_attrs").unwrap_or("any".into());
        let (kind, condition) = SERVER_KINDS.into_iter().find(|known| known.0 == kind).ok_or_else(|| {
            format!("target_session_attrs must be one of {}", SERVER_KINDS.map(|known| known.0).join(", "))
        })?;
        let passfile = file("passfile", ".pgpass").filter(|_| get("password").is_none());
        Ok(Settings {
            host,
            host_address: get("hostaddr"),
            port,
            database: get("dbname").unwrap_or(user.clone()),
            user,
            password: get("password"),
            passfile: passfile.map(|path| Passfile::read(&path, warn)).unwrap_or_default(),
            options: get("options").unwrap_or_default(),
            application: get("application_name").unwrap_or("ferf".into()),
            timeout: (seconds > 0).then(|| Duration::from_secs(seconds as u64)),
            ssl_mode,
            roots,
            revocations: file("sslcrl", ".postgresql/root.crl"),
            tls_versions: tls_versions(get("ssl_min_protocol_version"), get("ssl_max_protocol_version"))?,
            binding,
            server_kind: condition.map(|condition| (kind, condition)),
            identity,
        })
    }

    /// What to connect to over TCP.
    pub fn address(&self) -> &str {
        self.host_address.as_deref().unwrap_or(&self.host)
    }

    /// The Unix socket, if the host is a folder.
    pub fn socket(&self) -> Option<PathBuf> {
        self.address().starts_with('/').then(|| socket_in(self.address(), self.port))
    }

    /// Passwords belong to users, so the target's also serves for the database from which it is created.
    pub fn password_for(&self, database: &str) -> Option<&[u8]> {
        let host = if SOCKET_FOLDERS.contains(&&*self.host) { "localhost" } else { &self.host };
        let listed =
            |database: &str| self.passfile.find([host, &self.port.to_string(), database, &self.user]);
        self.password
            .as_deref()
            .map(str::as_bytes)
            .or_else(|| listed(database))
            .or_else(|| listed(&self.database))
    }
}

fn tls_versions(least: Option<String>, most: Option<String>) -> Result<RangeInclusive<usize>, String> {
    let minor = |bound: &str, given: Option<String>, default: usize| {
        let Some(given) = given else { return Ok(default) };
        let names = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
        let minor = names.iter().position(|name| name.eq_ignore_ascii_case(&given));
        minor.ok_or(format!("ssl_{bound}_protocol_version must be one of {}", names.join(", ")))
    };
    let versions = minor("min", least, 2)?.max(2)..=minor("max", most, 3)?;
    match versions.is_empty() {
        true => Err("ssl_max_protocol_version is below ssl_min_protocol_version, or below TLSv1.2".into()),
        false => Ok(versions),
    }
}

fn socket_in(folder: &str, port: u16) -> PathBuf {
    Path::new(folder).join(format!(".s.PGSQL.{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(url: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
        Settings::new(
            url,
            &|name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()),
            |_| {},
        )
    }

    #[test]
    fn the_url_comes_before_the_variables() {
        let variables = [("PGHOST", "/run"), ("PGPORT", "7"), ("PGUSER", "other"), ("PGSSLMODE", "require")];
        let full = settings("postgres://me:p%40ss:@[::1]:6/a%20b?sslmode=disable", &variables).unwrap();
        assert_eq!((&*full.host, full.port, &*full.database, &*full.user), ("::1", 6, "a b", "me"));
        assert_eq!((full.password_for("a b"), full.ssl_mode), (Some(&b"p@ss:"[..]), SslMode::Disable));
        let bare = settings("postgresql://", &variables).unwrap();
        assert_eq!((bare.socket(), &*bare.database), (Some("/run/.s.PGSQL.7".into()), "other"));
    }

    #[test]
    fn what_is_not_understood_is_refused() {
        for (url, word) in
            [("//h:x/d", "port"), ("//a,b/d", "list"), ("///d?sslmod=x", "`sslmod`"), ("///d%00", "not text")]
        {
            assert!(settings(&format!("postgresql:{url}"), &[]).err().unwrap().contains(word), "{url}");
        }
        assert!(settings("postgresql:///d", &[("PGSERVICE", "main")]).err().unwrap().contains("PGSERVICE"));
    }
}
