//! A connection with the little that an export needs: simple queries and `COPY`.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend::{self, CopyData};

use super::authenticate::Authenticator;
use super::settings::{Settings, SslMode};
use super::tls;

/// No answer to our statements comes near this size.
const MESSAGE_LIMIT: usize = 16 << 20;
/// The one refusal that the other kind of connection, with TLS or without, cannot mend.
pub const NO_SUCH_DATABASE: &str = "3D000";
/// Our own code for a handshake that failed.
const TLS_FAILED: &str = "TLS";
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
    fn reported(body: &ErrorResponseBody) -> Fault {
        let field = |letter: u8| {
            let field = body.fields().find(|field| Ok(field.type_() == letter)).ok()??;
            Some(String::from_utf8_lossy(field.value_bytes()).replace('\n', "; "))
        };
        let detail = field(b'D').map(|detail| format!(" ({detail})")).unwrap_or_default();
        Fault { code: field(b'C').unwrap_or_default(), message: field(b'M').unwrap_or_default() + &detail }
    }
}

trait Stream: Read + Write + Send {}
impl<S: Read + Write + Send> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    outgoing: BytesMut,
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
    /// Connects, logs in, and checks that the server is of the kind that `target_session_attrs` asks for.
    pub fn open(settings: &Settings, database: &str) -> Result<Connection, Fault> {
        let mut connection = match settings.socket() {
            Some(path) => {
                let socket = UnixStream::connect(path).map_err(unreachable)?;
                socket.set_read_timeout(settings.timeout)?;
                let connection = Connection::log_in(Box::new(socket.try_clone()?), None, settings, database)?;
                socket.set_read_timeout(None).map(|()| connection)?
            }
            None => Connection::over_tcp_either_way(settings, database)?,
        };
        if let Some((kind, condition)) = settings.server_kind
            && connection.query(&format!("SELECT {condition}"))? != ["t"]
        {
            let variable = "target_session_attrs (PGTARGETSESSIONATTRS)";
            return Err(format!("the server is not {kind}, which {variable} requires").into());
        }
        Ok(connection)
    }

    /// `prefer` tries without TLS, and `allow` with it, once the other way has been refused.
    fn over_tcp_either_way(settings: &Settings, database: &str) -> Result<Connection, Fault> {
        let tries_tls_first = settings.ssl_mode >= SslMode::Prefer;
        match Connection::over_tcp(settings, database, tries_tls_first) {
            Err(first)
                if !["", NO_SUCH_DATABASE].contains(&&*first.code)
                    && matches!(settings.ssl_mode, SslMode::Allow | SslMode::Prefer) =>
            {
                Connection::over_tcp(settings, database, !tries_tls_first).map_err(|mut second| {
                    if second.message != first.message && second.code != NO_SUCH_DATABASE {
                        let way = if tries_tls_first { "without" } else { "with" };
                        second.message = format!("{}; and {way} TLS: {}", first.message, second.message);
                    }
                    second
                })
            }
            opened => opened,
        }
    }

    fn over_tcp(settings: &Settings, database: &str, asks_for_tls: bool) -> Result<Connection, Fault> {
        let mut socket = reach(settings).map_err(unreachable)?;
        socket.set_read_timeout(settings.timeout)?;
        let mut answer = *b"N";
        if asks_for_tls {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            socket.write_all(&request)?;
            socket.read_exact(&mut answer)?;
        }
        let (end_point, stream): (_, Box<dyn Stream>) = match &answer {
            b"S" => {
                let stream = tls::start(socket.try_clone()?, settings)
                    .map_err(|message| Fault { code: TLS_FAILED.into(), message })?;
                (tls::end_point(&stream), Box::new(stream))
            }
            b"N" if settings.ssl_mode < SslMode::Require => (None, Box::new(socket.try_clone()?)),
            b"N" => {
                return Err("the server has no TLS, which sslmode or PGREQUIRESSL requires"
                    .to_owned()
                    .into());
            }
            _ => return Err(NOT_POSTGRES.to_owned().into()),
        };
        let connection = Connection::log_in(stream, end_point, settings, database)?;
        Ok(socket.set_read_timeout(None).map(|()| connection)?)
    }

    fn log_in(
        stream: Box<dyn Stream>,
        end_point: Option<Vec<u8>>,
        settings: &Settings,
        database: &str,
    ) -> Result<Connection, Fault> {
        let parameters = [
            ("user", &*settings.user),
            ("database", database),
            ("client_encoding", "UTF8"),
            ("application_name", &settings.application),
            ("options", &settings.options),
        ];
        // Connection poolers refuse a parameter that they do not know, even an empty one.
        let parameters = parameters.into_iter().filter(|(_, value)| !value.is_empty());
        let mut connection = Connection { stream, outgoing: BytesMut::new() };
        frontend::startup_message(parameters, &mut connection.outgoing)?;

        let password = settings.password_for(database);
        let mut authenticator = Authenticator::new(&settings.user, password, settings.binding, end_point);
        loop {
            connection.send()?;
            match connection.receive()? {
                Message::ReadyForQuery(_) if authenticator.is_done() => return Ok(connection),
                Message::ParameterStatus(_) | Message::BackendKeyData(_) | Message::NoticeResponse(_) => {}
                request => authenticator.answer(request, &mut connection.outgoing)?,
            }
        }
    }

    /// Sends what is in `outgoing`.
    fn send(&mut self) -> Result<(), Fault> {
        let sent = self.stream.write_all(&self.outgoing).and_then(|()| self.stream.flush());
        self.outgoing.clear();
        let Err(error) = sent else { return Ok(()) };
        // A server that hangs up says why first.
        Err(self.receive().err().filter(|fault| !fault.code.is_empty()).unwrap_or(error.into()))
    }

    /// After an error the connection is of no further use.
    fn receive(&mut self) -> Result<Message, Fault> {
        const HEADER: usize = 5;
        let mut bytes = BytesMut::zeroed(HEADER);
        self.stream.read_exact(&mut bytes)?;
        let length = Header::parse(&bytes).ok().flatten().map(|header| header.len() as usize);
        let length = length.filter(|&length| length <= MESSAGE_LIMIT).ok_or(NOT_POSTGRES.to_owned())?;
        bytes.resize(1 + length, 0);
        self.stream.read_exact(&mut bytes[HEADER..])?;
        match Message::parse(&mut bytes).ok().flatten().ok_or(NOT_POSTGRES.to_owned())? {
            Message::ErrorResponse(body) => Err(Fault::reported(&body)),
            message => Ok(message),
        }
    }

    /// Sends, reads up to the message that `is_last`, and returns the first column of the rows before it.
    fn exchange(&mut self, is_last: fn(&Message) -> bool) -> Result<Vec<String>, Fault> {
        self.send()?;
        let mut rows = Vec::new();
        loop {
            match self.receive()? {
                message if is_last(&message) => return Ok(rows),
                Message::ReadyForQuery(_) => return Err(NOT_POSTGRES.to_owned().into()),
                Message::DataRow(row) => {
                    let first = row.ranges().next()?.flatten();
                    rows.extend(
                        first.map(|range| String::from_utf8_lossy(&row.buffer()[range]).into_owned()),
                    );
                }
                _ => {}
            }
        }
    }

    /// Runs statements that yield at most one column.
    pub fn query(&mut self, sql: &str) -> Result<Vec<String>, Fault> {
        frontend::query(sql, &mut self.outgoing)?;
        self.exchange(|message| matches!(message, Message::ReadyForQuery(_)))
    }

    pub fn begin_copy(&mut self, sql: &str) -> Result<(), Fault> {
        frontend::query(sql, &mut self.outgoing)?;
        self.exchange(|message| matches!(message, Message::CopyInResponse(_))).map(drop)
    }

    pub fn copy(&mut self, data: &[u8]) -> Result<(), Fault> {
        CopyData::new(data)?.write(&mut self.outgoing);
        self.send()
    }

    pub fn end_copy(&mut self) -> Result<(), Fault> {
        frontend::copy_done(&mut self.outgoing);
        self.exchange(|message| matches!(message, Message::ReadyForQuery(_))).map(drop)
    }
}

impl Drop for Connection {
    /// Says goodbye, which keeps a complaint out of the server's log. An open transaction is rolled back.
    fn drop(&mut self) {
        self.outgoing.clear();
        frontend::terminate(&mut self.outgoing);
        let _ = self.stream.write_all(&self.outgoing).and_then(|()| self.stream.flush());
    }
}
