//! TLS with libpq's meaning of `sslmode`: the chain is checked whenever there are roots to check it
//! against, and the host's name only under `verify-full`.

use std::fmt::Display;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
    StreamOwned,
};

use super::settings::{Roots, Settings, SslMode};

/// Shakes hands on a socket whose server has agreed to TLS.
pub fn start(
    mut socket: TcpStream,
    settings: &Settings,
) -> Result<StreamOwned<ClientConnection, TcpStream>, String> {
    let failed =
        |error: &dyn Display| format!("TLS failed: {error}; check sslmode, sslrootcert and the host's name");
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange; the other provider is a far bigger C build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier::new(settings, provider.signature_verification_algorithms)?;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder
        .map_err(|error| failed(&error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match &settings.identity {
        None => builder.with_no_client_auth(),
        Some((chain, key)) => {
            let unusable = |error: &dyn Display| format!("{}: {error}", key.display());
            let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(&error))?;
            builder.with_client_auth_cert(certificates(chain)?, secret).map_err(|error| unusable(&error))?
        }
    };
    let name = ServerName::try_from(settings.host.clone()).map_err(|error| failed(&error))?;
    let mut client = ClientConnection::new(Arc::new(config), name).map_err(|error| failed(&error))?;
    client.complete_io(&mut socket).map_err(|error| failed(&error))?;
    Ok(StreamOwned::new(client, socket))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(list) if list.is_empty() => Err(format!("{} holds no certificate in PEM form", path.display())),
        read => read.map_err(|error| format!("{}: {error}", path.display())),
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    roots: Option<(RootCertStore, Vec<CertificateDer<'static>>)>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(settings: &Settings, algorithms: WebPkiSupportedAlgorithms) -> Result<Verifier, String> {
        let listed = match &settings.roots {
            Roots::None if settings.ssl_mode >= SslMode::VerifyCa => {
                return Err(
                    "there is nothing to verify the server against; set sslrootcert to a file or `system`"
                        .into(),
                );
            }
            Roots::None => None,
            Roots::System => Some(rustls_native_certs::load_native_certs().certs),
            Roots::File(path) => Some(certificates(path)?),
        };
        let roots = listed.map(|listed| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(listed.iter().cloned());
            (store, listed)
        });
        Ok(Verifier { roots, checks_name: settings.ssl_mode == SslMode::VerifyFull, algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some((store, listed)) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(own)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, store, chain, now, self.algorithms.all) {
            // Servers often have a self-signed certificate that is marked as an authority's. rustls objects
            // to the mark, after checking the dates; here it is the very certificate that the user trusts.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if listed.contains(own) => {}
            checked => checked?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
