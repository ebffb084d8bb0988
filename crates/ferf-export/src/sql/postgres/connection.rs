//! The little of PostgreSQL's protocol, version 3.0, that an export needs: simple queries and `COPY`.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;

use super::authenticate::Authenticator;
use super::settings::{Settings, SslMode};
use super::tls;

const VERSION: u32 = 3 << 16;
const TLS_REQUEST: u32 = 1234 << 16 | 5679;
/// No answer to our statements comes near this size.
const MESSAGE_LIMIT: usize = 16 << 20;
/// The server's list of clients has no entry for this kind of connection.
const NOT_AUTHORISED: &str = "28000";
const NOT_POSTGRES: &str = "the server does not answer as PostgreSQL does; check the host and port";

/// Why something failed.
pub struct Fault {
    /// The server's SQLSTATE, or empty.
    pub code: String,
    pub message: String,
}

impl From<String> for Fault {
    fn from(message: String) -> Fault {
        Fault { code: String::new(), message }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::from(match error.kind() {
            io::ErrorKind::UnexpectedEof => "the server closed the connection; see its log".to_owned(),
            io::ErrorKind::WouldBlock => "the server did not answer in time; see connect_timeout".to_owned(),
            _ => format!("the connection failed: {error}"),
        })
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> String {
        fault.message
    }
}

impl Fault {
    /// An `ErrorResponse` is a list of strings, each after a letter that says what it is.
    fn reported(body: &[u8]) -> Fault {
        let field = |letter: u8| {
            let text = body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[letter]))?;
            Some(String::from_utf8_lossy(text).replace('\n', "; "))
        };
        let detail = field(b'D').map(|detail| format!(" ({detail})")).unwrap_or_default();
        Fault { code: field(b'C').unwrap_or_default(), message: field(b'M').unwrap_or_default() + &detail }
    }
}

trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    outgoing: Vec<u8>,
}

fn reach(settings: &Settings) -> io::Result<TcpStream> {
    let mut last = io::Error::other("the name has no address");
    for address in (settings.address(), settings.port).to_socket_addrs()? {
        match settings
            .timeout
            .map_or_else(|| TcpStream::connect(address), |limit| TcpStream::connect_timeout(&address, limit))
        {
            Ok(socket) => return socket.set_nodelay(true).map(|()| socket),
            Err(error) => last = error,
        }
    }
    Err(last)
}

fn unreachable(error: io::Error) -> Fault {
    format!("cannot connect: {error}; check that the server runs, and the host and port").into()
}

impl Connection {
    /// Connects and logs in.
    pub fn open(settings: &Settings, database: &str) -> Result<Connection, Fault> {
        if let Some(path) = settings.socket() {
            let socket = UnixStream::connect(path).map_err(unreachable)?;
            socket.set_read_timeout(settings.timeout)?;
            let connection = Connection::log_in(Box::new(socket.try_clone()?), settings, database)?;
            return Ok(socket.set_read_timeout(None).map(|()| connection)?);
        }
        let tries_tls_first = settings.ssl_mode >= SslMode::Prefer;
        match Connection::over_tcp(settings, database, tries_tls_first) {
            Err(fault)
                if fault.code == NOT_AUTHORISED
                    && matches!(settings.ssl_mode, SslMode::Allow | SslMode::Prefer) =>
            {
                Connection::over_tcp(settings, database, !tries_tls_first)
            }
            opened => opened,
        }
    }

    fn over_tcp(settings: &Settings, database: &str, asks_for_tls: bool) -> Result<Connection, Fault> {
        let mut socket = reach(settings).map_err(unreachable)?;
        socket.set_read_timeout(settings.timeout)?;
        let mut answer = *b"N";
        if asks_for_tls {
            socket.write_all(&[8, TLS_REQUEST].map(u32::to_be_bytes).concat())?;
            socket.read_exact(&mut answer)?;
        }
        let stream: Box<dyn Stream> = match &answer {
            b"S" => Box::new(tls::start(socket.try_clone()?, settings)?),
            b"N" if settings.ssl_mode < SslMode::Require => Box::new(socket.try_clone()?),
            b"N" => return Err("the server has no TLS, which sslmode requires".to_owned().into()),
            _ => return Err(NOT_POSTGRES.to_owned().into()),
        };
        let connection = Connection::log_in(stream, settings, database)?;
        Ok(socket.set_read_timeout(None).map(|()| connection)?)
    }

    fn log_in(mut stream: Box<dyn Stream>, settings: &Settings, database: &str) -> Result<Connection, Fault> {
        let parameters = [
            ("user", &*settings.user),
            ("database", database),
            ("client_encoding", "UTF8"),
            ("application_name", &settings.application),
            ("options", &settings.options),
        ];
        let body = parameters.map(|(name, value)| format!("{name}\0{value}\0")).concat() + "\0";
        stream.write_all(
            &[&[body.len() as u32 + 8, VERSION].map(u32::to_be_bytes).concat(), body.as_bytes()].concat(),
        )?;
        stream.flush()?;

        let mut connection = Connection { stream, outgoing: Vec::new() };
        let mut authenticator = Authenticator::new(&settings.user, settings.password_for(database));
        loop {
            match connection.receive()? {
                (b'R', request) => {
                    if let Some(answer) = authenticator.answer(&request)? {
                        connection.send(b'p', &answer)?;
                    }
                }
                (b'Z', _) if authenticator.is_done() => return Ok(connection),
                (b'S' | b'K' | b'N', _) => {}
                _ => return Err(NOT_POSTGRES.to_owned().into()),
            }
        }
    }

    fn send(&mut self, kind: u8, body: &[u8]) -> Result<(), Fault> {
        self.outgoing.clear();
        self.outgoing.push(kind);
        self.outgoing.extend((body.len() as u32 + 4).to_be_bytes());
        self.outgoing.extend_from_slice(body);
        let Err(error) = self.stream.write_all(&self.outgoing).and_then(|()| self.stream.flush()) else {
            return Ok(());
        };
        // A server that hangs up says why first.
        Err(self.receive().err().filter(|fault| !fault.code.is_empty()).unwrap_or(error.into()))
    }

    /// The next message's kind and body. After an error the connection is of no further use.
    fn receive(&mut self) -> Result<(u8, Vec<u8>), Fault> {
        let mut start = [0; 5];
        self.stream.read_exact(&mut start)?;
        let [kind, length @ ..] = start;
        let length =
            (u32::from_be_bytes(length) as usize).checked_sub(4).filter(|&length| length <= MESSAGE_LIMIT);
        let mut body = vec![0; length.ok_or(NOT_POSTGRES.to_owned())?];
        self.stream.read_exact(&mut body)?;
        if kind == b'E' { Err(Fault::reported(&body)) } else { Ok((kind, body)) }
    }

    /// Reads up to a message of kind `last`, and returns the rows of one column that came before it.
    fn read_until(&mut self, last: u8) -> Result<Vec<String>, Fault> {
        let mut rows = Vec::new();
        loop {
            match self.receive()? {
                (kind, _) if kind == last => return Ok(rows),
                (b'Z', _) => return Err(NOT_POSTGRES.to_owned().into()),
                (b'D', row) => {
                    rows.extend(row.get(6..).map(|text| String::from_utf8_lossy(text).into_owned()))
                }
                _ => {}
            }
        }
    }

    /// Runs statements that yield at most one column.
    pub fn query(&mut self, sql: &str) -> Result<Vec<String>, Fault> {
        self.send(b'Q', format!("{sql}\0").as_bytes())?;
        self.read_until(b'Z')
    }

    pub fn begin_copy(&mut self, sql: &str) -> Result<(), Fault> {
        self.send(b'Q', format!("{sql}\0").as_bytes())?;
        self.read_until(b'G').map(drop)
    }

    pub fn copy(&mut self, data: &[u8]) -> Result<(), Fault> {
        self.send(b'd', data)
    }

    pub fn end_copy(&mut self) -> Result<(), Fault> {
        self.send(b'c', &[])?;
        self.read_until(b'Z').map(drop)
    }
}

impl Drop for Connection {
    /// Says goodbye, which keeps a complaint out of the server's log. An open transaction is rolled back.
    fn drop(&mut self) {
        let _ = self.stream.write_all(b"X\0\0\0\x04").and_then(|()| self.stream.flush());
    }
}
