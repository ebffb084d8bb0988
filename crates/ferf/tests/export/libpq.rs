//! ferf connects where `psql` does, and refuses where it refuses. Each test starts a server of its own.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use ferf_testkit::scratch::Scratch;
use ferf_testkit::{stdout_of, tool};

use super::recordings::busy_machine;
use crate::FERF;

const CONTROL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.ci/postgres");

struct Server {
    home: Scratch,
    url: String,
}

impl Server {
    fn start() -> Option<Server> {
        tool("psql").and(tool("openssl")).and(ferf_testkit::postgres())?;
        let home = Scratch::with(&busy_machine(1, 30));
        std::fs::set_permissions(home.path(""), PermissionsExt::from_mode(0o755)).unwrap();
        home.run("mkdir", "server .postgresql").ok();
        let url = home.run(CONTROL, "start server").ok().trim().to_owned();
        Some(Server { home, url })
    }

    fn shell(&self, script: &str) {
        stdout_of(self.home.command("sh", "-ec").arg(script));
    }

    fn sql(&self, statement: &str) {
        let url = format!("{}/postgres?host={}", self.url, self.home.path("server").display());
        stdout_of(Command::new("psql").args(["-Xq", "-c", statement, &url]));
    }

    fn reload(&self) {
        self.sql("SELECT pg_reload_conf()");
        self.sql("SELECT pg_sleep(0.3)");
    }

    /// Makes an authority in `root.crt`, and has it sign the server's key, of which `key` is `-newkey`'s value.
    /// Without `extensions`, OpenSSL before 3.2 makes a certificate of version 1.
    fn certify(&self, key: &str, extensions: &str) {
        let extensions = if extensions.is_empty() { String::new() } else { format!("-extfile {extensions}") };
        self.shell(&format!(
            "echo subjectAltName=DNS:localhost > names
             openssl req -x509 -newkey {key} -nodes -subj /CN=root -keyout root.key -out .postgresql/root.crt
             openssl req -newkey {key} -nodes -subj /CN=localhost -keyout new.key -out new.csr
             openssl x509 -req -in new.csr -CA .postgresql/root.crt -CAkey root.key -set_serial 7 {extensions} -out new.crt
             cat new.key > server/data/server.key; cat new.crt > server/data/server.crt"
        ));
        self.reload();
    }

    /// Both must connect, or with a `refusal` both must fail and ferf must say those words.
    #[track_caller]
    fn agree_at(&self, url: &str, variables: &[(&str, &str)], refusal: Option<&str>) {
        let run = |program: &str, line: &str| {
            self.home.command(program, line).arg(url).envs(variables.iter().copied()).output().unwrap()
        };
        let (theirs, ours) = (run("psql", "-Xwq -c SELECT"), run(FERF, "export --force"));
        let (told, what) = (String::from_utf8_lossy(&ours.stderr), format!("{url} {variables:?}"));
        assert_eq!(
            theirs.status.success(),
            refusal.is_none(),
            "psql: {what}: {}",
            theirs.stderr.escape_ascii()
        );
        assert_eq!(ours.status.success(), refusal.is_none(), "{what}: {told}");
        assert!(told.contains(refusal.unwrap_or_default()), "{what}: {told}");
    }

    #[track_caller]
    fn agree(&self, query: &str, variables: &[(&str, &str)], refusal: Option<&str>) {
        self.agree_at(&format!("{}/postgres?{query}", self.url), variables, refusal)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.home.run(CONTROL, "stop server");
    }
}

const VERIFIED: &str = "sslmode=verify-full&host=localhost&hostaddr=127.0.0.1";

#[test]
fn certificates_of_every_kind_are_checked() {
    let Some(server) = Server::start() else { return };
    for (key, extensions) in [("rsa:2048", ""), ("ec -pkeyopt ec_paramgen_curve:P-521", "names")] {
        server.certify(key, extensions);
        for version in ["TLSv1.2", "TLSv1.3"].into_iter().skip(usize::from(key.starts_with("ec"))) {
            server.agree(VERIFIED, &[("PGSSLMAXPROTOCOLVERSION", version)], None);
        }
        server.agree("sslmode=verify-full", &[], Some("is not for `127.0.0.1`"));
        server.agree("sslmode=require&channel_binding=require", &[], None);

        server.shell(
            "printf '[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=2\n' > ca.cnf
             : > index; ca='openssl ca -config ca.cnf -cert .postgresql/root.crt -keyfile root.key'
             $ca -gencrl -out empty.crl; $ca -revoke new.crt; $ca -gencrl -out .postgresql/root.crl",
        );
        server.agree(VERIFIED, &[("PGSSLCRL", "empty.crl")], None);
        server.agree(VERIFIED, &[], Some("revoked"));
        server.agree("sslmode=require", &[], Some("revoked"));

        server.shell(
            "rm .postgresql/root.crl
             openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=root -keyout root.key -out .postgresql/root.crt",
        );
        server.agree("sslmode=verify-ca", &[], Some("TLS failed"));
        server.agree("sslmode=prefer", &[], None);
    }
}

#[test]
fn safeguards_in_the_environment_are_honoured() {
    let Some(server) = Server::start() else { return };
    for (kind, refusal) in [
        ("read-write", None),
        ("primary", None),
        ("read-only", Some("not read-only")),
        ("standby", Some("not standby")),
    ] {
        server.agree("", &[("PGTARGETSESSIONATTRS", kind)], refusal);
    }
    server.agree("channel_binding=prefer", &[("PGREQUIRESSL", "1")], None);

    server.sql("ALTER SYSTEM SET ssl_max_protocol_version = 'TLSv1.2'");
    server.reload();
    server.agree("sslmode=require", &[("PGSSLMINPROTOCOLVERSION", "TLSv1.3")], Some("TLS failed"));
    server.agree("sslmode=require", &[("PGSSLMINPROTOCOLVERSION", "TLSv1.2")], None);

    server.sql("ALTER SYSTEM SET ssl = off");
    server.reload();
    server.agree("", &[("PGREQUIRESSL", "1")], Some("PGREQUIRESSL"));
    server.agree("channel_binding=require", &[], Some("channel_binding"));
    server.agree("channel_binding=prefer", &[], None);
}

#[test]
fn a_password_is_normalised_and_a_pooler_is_no_obstacle() {
    let (Some(server), Some(pooler)) = (Server::start(), tool("pgbouncer")) else { return };
    let (credentials, address) = server.url.split_once('@').unwrap();
    server.sql("CREATE ROLE roman SUPERUSER LOGIN PASSWORD 'IX'");
    server.agree_at(&format!("postgresql://roman:%E2%85%A8@{address}/postgres"), &[], None);

    let (port, password) = (address.rsplit(':').next().unwrap(), credentials.rsplit(':').next().unwrap());
    let folder = server.home.path("server").display().to_string();
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={port} user=ferf password={password}\n\
         [pgbouncer]\nlisten_port = 7\nunix_socket_dir = {folder}\nauth_type = any\n"
    );
    server.home.write("pooler.ini", settings);
    let user =
        if std::fs::metadata("/proc/self").is_ok_and(|own| std::os::unix::fs::MetadataExt::uid(&own) == 0) {
            "-u postgres"
        } else {
            ""
        };
    let mut pooler = server.home.command(pooler, &format!("-q {user} pooler.ini")).spawn().unwrap();
    server.shell("for _ in $(seq 100); do [ -S server/.s.PGSQL.7 ] || sleep 0.1; done");
    let tried = std::panic::catch_unwind(|| {
        server.agree_at(&format!("postgresql://ferf@:7/postgres?host={folder}"), &[], None)
    });
    pooler.kill().and_then(|()| pooler.wait()).unwrap();
    tried.unwrap();
}
