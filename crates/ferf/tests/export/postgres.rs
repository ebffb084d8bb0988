//! Reaching a server, and sharing a database with others.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use ferf_testkit::scratch::{Ran, Scratch};

use super::database::{Database, Postgres};
use super::faults::{damaged, halfway};
use super::recordings::busy_machine;
use crate::FERF;

const COUNT: &str = "SELECT count(*) FROM samples";

fn small() -> Scratch {
    Scratch::with(&busy_machine(1, 100))
}

fn export_with(scratch: &Scratch, variables: &[(&str, &str)], url: &str) -> Ran {
    scratch.command(FERF, "export --force").arg(url).envs(variables.iter().copied()).output().unwrap().into()
}

#[test]
fn variables_and_the_password_file_stand_in_for_the_url() {
    let Some(mut database) = Postgres::new() else { return };
    database.name += "\"; odd";
    let (scratch, [user, password, host, port]) = (small(), database.variables());
    let variables = [user, host, port, ("PGDATABASE", &database.name)];
    export_with(&scratch, &variables, "postgresql://").assert_failed(255, &["wants a password", ".pgpass"]);

    let lines = format!("\u{feff}{}:{}:*:{}:{}\r\n\r\n*:*:*:*:wrong\r\n", host.1, port.1, user.1, password.1);
    scratch.write(".pgpass", lines);
    let allow =
        |mode| std::fs::set_permissions(scratch.path(".pgpass"), PermissionsExt::from_mode(mode)).unwrap();
    allow(0o644);
    export_with(&scratch, &variables, "postgresql://").assert_failed(255, &["chmod 600"]);
    allow(0o600);
    export_with(&scratch, &variables, "postgresql://").ok();
    assert!(database.exists());

    let refused = export_with(&scratch, &variables, "postgresql://:hunter2@");
    refused.assert_failed(255, &["password authentication failed"]);
    assert!(!refused.stderr.contains("hunter2"));
    let folder = database.administer("SHOW unix_socket_directories").concat();
    export_with(&scratch, &[user, password, port, variables[3], ("PGHOST", &folder)], "postgres://").ok();
}

#[test]
fn a_column_that_is_constant_for_long_keeps_every_value() {
    use ferf_testkit::recording::{At, Event, Recording, USER, at};
    let Some(database) = Postgres::new() else { return };
    let mut r = Recording::new(&[Event::default()], false);
    r.comm(at(7, 0), "app");
    for number in 1..=12_000 {
        // The first change comes with the row at which the constants are settled.
        r.events[0].period = if number == 4096 { 5 } else { 1000 };
        let (cpu, ip) = (if number <= 9000 { 3 } else { 4 }, u64::MAX - 16 - u64::from(number == 12_000));
        r.sample(USER, At { cpu, ..at(7, number) }, ip, |f| f);
    }
    let scratch = Scratch::with(&r);
    scratch.ferf(&format!("export {}", database.target())).ok();
    let all = "SELECT * FROM samples ORDER BY id";
    let expected = super::database::Sqlite::export(&scratch, "").rows(all);
    let actual = Vec::from_iter(database.rows(all).iter().map(|row| row.replace('f', "0")));
    assert!(actual.len() == 12_001 && actual == expected, "{:?}", (actual.last(), expected.last()));
    assert_eq!(database.rows("SELECT count(*) FROM pg_attrdef"), ["0"]);
}

#[test]
fn older_ways_to_send_a_password_work() {
    let Some(server) = Postgres::new() else { return };
    for role in ["ferf_md5", "ferf_plain"] {
        server.administer(&format!(
            "SET password_encryption = md5; DROP ROLE IF EXISTS {role}; CREATE ROLE {role} LOGIN CREATEDB PASSWORD 'p@ss'"
        ));
        let database = Postgres::new().unwrap();
        export_with(
            &small(),
            &server.variables()[2..],
            &format!("postgresql://{role}:p%40ss@/{}", database.name),
        )
        .ok();
        assert_eq!(database.rows("SELECT tableowner FROM pg_tables WHERE tablename = 'samples'"), [role]);
    }
}

#[test]
fn tls_is_used_and_checked_as_sslmode_says() {
    let (Some(database), Some(openssl)) = (Postgres::new(), ferf_testkit::tool("openssl")) else { return };
    let scratch = small();
    for (mode, is_encrypted) in [("", "t"), ("require", "t"), ("disable", "f")] {
        let mut child =
            halfway(&scratch, &format!("{}?sslmode={mode}&application_name=a{mode}", database.target()));
        let query = format!(
            "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'a{mode}' AND datname = '{}'",
            database.name
        );
        assert_eq!(database.administer(&query), [is_encrypted]);
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    scratch.write("server.crt", database.administer("SELECT pg_read_file('server.crt')").concat());
    scratch
        .run(openssl, "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout other.key -out other.crt")
        .ok();
    let export = |query: &str| scratch.ferf(&format!("export --force {}?{query}", database.target()));
    export("sslmode=verify-ca").assert_failed(255, &["sslrootcert"]);
    export("sslmode=verify-ca&sslrootcert=server.crt&sslcert=other.crt&sslkey=other.key").ok();
    export("sslmode=verify-full&sslrootcert=server.crt&host=localhost&hostaddr=127.0.0.1").ok();
    for query in [
        "sslmode=verify-full&sslrootcert=server.crt",
        "sslmode=require&sslrootcert=other.crt",
        "sslrootcert=system",
    ] {
        export(query).assert_failed(255, &["TLS failed", "certificate"]);
    }
}

#[test]
fn only_force_replaces_an_export_and_nothing_else_is_dropped() {
    let Some(database) = Postgres::new() else { return };
    let (scratch, target) = (small(), database.target());
    database.administer(&format!("CREATE DATABASE {}", database.name));
    database.rows("CREATE TABLE threads (topic text)");
    scratch
        .ferf(&format!("export --force {target}"))
        .assert_failed(255, &["`threads`", "not part of an export"]);
    database.rows("ALTER TABLE threads RENAME TO forum");
    scratch.ferf(&format!("export {target}")).ok();
    let all = database.rows(COUNT);

    scratch.ferf(&format!("export --pid 10 {target}")).assert_failed(255, &[&database.name, "--force"]);
    database.rows("CREATE VIEW mine AS SELECT * FROM samples");
    scratch
        .ferf(&format!("export --pid 10 --force {target}"))
        .assert_failed(255, &["view mine", "drop those"]);
    assert_eq!(database.rows(COUNT), all);
    database.rows("DROP VIEW mine");
    scratch.ferf(&format!("export --pid 10 --force {target}")).ok();
    assert_ne!(database.rows(COUNT), all);
    assert!(database.relations().contains(&"forum".into()));
}

#[test]
fn a_failed_or_killed_export_leaves_what_was_there() {
    let Some(database) = Postgres::new() else { return };
    let (scratch, target) = (small(), format!("--force {}", database.target()));
    scratch.write("damaged.data", damaged());
    scratch.ferf(&format!("export -i damaged.data {target}")).assert_failed(255, &["damaged.data"]);
    assert!(!database.exists());

    scratch.ferf(&format!("export {target}")).ok();
    let before = database.rows(COUNT);
    scratch.ferf(&format!("export -i damaged.data {target}")).assert_failed(255, &["damaged.data"]);
    let mut child = halfway(&scratch, &target);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(database.rows(COUNT), before);

    let child = halfway(&scratch, &target);
    database.administer(&format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{}'",
        database.name
    ));
    Ran::from(child.wait_with_output().unwrap()).assert_failed(255, &[&database.name, "connection"]);
    assert_eq!(database.rows(COUNT), before);
}

#[test]
fn a_server_that_is_not_postgresql_is_reported() {
    let (scratch, listener) = (small(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url =
        format!("postgresql://me@{}/x?sslmode=require&connect_timeout=1", listener.local_addr().unwrap());
    for (answer, words) in
        [("HTTP/1.1 400", "does not answer as PostgreSQL"), ("N", "has no TLS"), ("", "in time")]
    {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut socket, _) = listener.accept().unwrap();
                socket.write_all(answer.as_bytes()).unwrap();
                let _ = socket.read_to_end(&mut Vec::new());
            });
            export_with(&scratch, &[], &url).assert_failed(255, &[words]);
        });
    }
}
