//! One download, within the limits on its time and size.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Debuginfod;
use crate::bytes::open_regular;

/// A server must send this many bytes within each timeout.
const PIECE_SIZE: u64 = 100 << 10;

/// How far a download has got.
#[derive(Clone, Copy, Debug)]
pub struct Download<'a> {
    /// The binary that it is for.
    pub binary: &'a Path,
    /// Bytes so far.
    pub received: u64,
    /// Bytes in all, if the server said.
    pub total: Option<u64>,
    /// This is the last report, whether or not the download succeeded.
    pub is_over: bool,
}

/// Why a server did not deliver a file.
pub(super) enum Refusal {
    /// It does not have it.
    Missing,
    /// It cannot be reached, or stalls.
    Dead(String),
    /// It may still deliver other files.
    Other(String),
}

impl Debuginfod {
    pub(super) fn download(&self, url: &str, file: &mut File, binary: &Path) -> Result<(), Refusal> {
        let started = Instant::now();
        let (body, total) = self.request(url)?;
        let mut download = Download { binary, received: 0, total, is_over: false };
        let outcome = self.receive(body, file, started, &mut download);
        (self.progress)(&Download { is_over: true, ..download });
        outcome
    }

    /// The contents at `url`, and their size if it is known.
    fn request(&self, url: &str) -> Result<(Box<dyn Read + Send>, Option<u64>), Refusal> {
        if let Some(path) = url.strip_prefix("file://") {
            let file = open_regular(Path::new(path)).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Refusal::Missing,
                _ => Refusal::Other(error.to_string()),
            })?;
            let size = file.metadata().ok().map(|metadata| metadata.len());
            return Ok((Box::new(file), size));
        }
        let mut request = self.agent.get_or_init(|| self.new_agent()).get(url);
        for (name, value) in self.settings.headers.lines().filter_map(|line| line.split_once(':')) {
            request = request.header(name.trim(), value.trim());
        }
        let response = request.call().map_err(|error| match error {
            ureq::Error::StatusCode(404) => Refusal::Missing,
            ureq::Error::StatusCode(_) | ureq::Error::Http(_) => Refusal::Other(error.to_string()),
            _ => Refusal::Dead(error.to_string()),
        })?;
        let size = response.body().content_length();
        Ok((Box::new(response.into_body().into_reader()), size))
    }

    fn receive(
        &self,
        mut body: Box<dyn Read + Send>,
        file: &mut File,
        started: Instant,
        download: &mut Download,
    ) -> Result<(), Refusal> {
        let check_size = |size: u64| match self.settings.max_size {
            Some(most) if size > most => {
                Err(Refusal::Other(format!("it is over the {most} bytes of DEBUGINFOD_MAXSIZE")))
            }
            _ => Ok(()),
        };
        check_size(download.total.unwrap_or(0))?;
        // A read of the body has no timeout of its own, so it runs on a thread that can be left behind.
        let (sender, pieces) = std::sync::mpsc::sync_channel(4);
        let read_pieces = move || {
            loop {
                let mut piece = Vec::new();
                let outcome = body.by_ref().take(PIECE_SIZE).read_to_end(&mut piece).map(|_| piece);
                if sender.send(outcome).is_err() {
                    return;
                }
            }
        };
        let local = |error: io::Error| Refusal::Other(error.to_string());
        std::thread::Builder::new().name("debuginfod".into()).spawn(read_pieces).map_err(local)?;
        let time_left =
            || self.settings.max_time.map_or(Duration::MAX, |most| most.saturating_sub(started.elapsed()));
        loop {
            (self.progress)(download);
            let piece =
                match pieces.recv_timeout(time_left().min(self.settings.timeout.unwrap_or(Duration::MAX))) {
                    _ if time_left().is_zero() => {
                        return Err(Refusal::Other("it takes longer than DEBUGINFOD_MAXTIME".into()));
                    }
                    Ok(piece) => piece.map_err(|error| Refusal::Dead(error.to_string()))?,
                    Err(_) => return Err(Refusal::Dead("timed out".into())),
                };
            if piece.is_empty() {
                return Ok(());
            }
            download.received += piece.len() as u64;
            check_size(download.received)?;
            file.write_all(&piece).map_err(local)?;
        }
    }

    fn new_agent(&self) -> ureq::Agent {
        let timeout = self.settings.timeout.into_iter().chain(self.settings.max_time).min();
        let roots = ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::PlatformVerifier);
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange; the other provider is a far bigger C build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        (ureq::Agent::config_builder().tls_config(roots.unversioned_rustls_crypto_provider(provider).build()))
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .user_agent(concat!("ferf/", env!("CARGO_PKG_VERSION")))
            .build()
            .into()
    }
}
