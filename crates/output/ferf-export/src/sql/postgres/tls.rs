//! TLS with libpq's meaning of `sslmode`: the chain is checked whenever there are roots to check it
//! against, and the host's name only under `verify-full`.

use std::fmt::Display;
use std::net::TcpStream;
use std::sync::Arc;

use ring::digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme, StreamOwned,
};
use x509_parser::oid_registry as oid;

use super::settings::{Roots, Settings, SslMode};
use super::signatures::{self, ALGORITHMS};
use super::trust::{self, Trust, read_pem};

pub type Encrypted = StreamOwned<ClientConnection, TcpStream>;

/// Shakes hands on a socket whose server has agreed to TLS.
pub fn start(mut socket: TcpStream, settings: &Settings) -> Result<Encrypted, String> {
    let failed =
        |error: &dyn Display| format!("TLS failed: {error}; check sslmode, sslrootcert and the host's name");
    let versions = [(2, &rustls::version::TLS12), (3, &rustls::version::TLS13)].into_iter();
    let versions = versions.filter(|version| settings.tls_versions.contains(&version.0));
    let builder = ClientConfig::builder_with_provider(Arc::new(signatures::provider()))
        .with_protocol_versions(&Vec::from_iter(versions.map(|version| version.1)))
        .map_err(|error| failed(&error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier::new(settings)?));
    let config = match &settings.identity {
        None => builder.with_no_client_auth(),
        Some((chain, key)) => {
            let unusable = |error: &dyn Display| format!("{}: {error}", key.display());
            let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(&error))?;
            // `with_client_auth_cert` would parse the certificate, and refuse one of version 1.
            let secret = signatures::provider().key_provider.load_private_key(secret);
            let identity = rustls::sign::CertifiedKey::new(
                read_pem(chain, "certificate")?,
                secret.map_err(|error| unusable(&error))?,
            );
            builder.with_client_cert_resolver(Arc::new(rustls::sign::SingleCertAndKey::from(identity)))
        }
    };
    let name = ServerName::try_from(settings.host.clone()).map_err(|error| failed(&error))?;
    let mut client = ClientConnection::new(Arc::new(config), name).map_err(|error| failed(&error))?;
    client.complete_io(&mut socket).map_err(|error| failed(&error))?;
    Ok(StreamOwned::new(client, socket))
}

/// The hash of the server's certificate for `tls-server-end-point` (RFC 5929), if its signature names one.
pub fn end_point(stream: &Encrypted) -> Option<Vec<u8>> {
    let certificate = stream.conn.peer_certificates()?.first()?;
    let signed_by = trust::parse(certificate).ok()?.signature_algorithm.algorithm;
    let hashes = [
        (oid::OID_PKCS1_SHA1WITHRSA, &digest::SHA256),
        (oid::OID_PKCS1_SHA256WITHRSA, &digest::SHA256),
        (oid::OID_PKCS1_SHA384WITHRSA, &digest::SHA384),
        (oid::OID_PKCS1_SHA512WITHRSA, &digest::SHA512),
        (oid::OID_SIG_ECDSA_WITH_SHA256, &digest::SHA256),
        (oid::OID_SIG_ECDSA_WITH_SHA384, &digest::SHA384),
        (oid::OID_SIG_ECDSA_WITH_SHA512, &digest::SHA512),
    ];
    let (_, hash) = hashes.into_iter().find(|known| known.0 == signed_by)?;
    Some(digest::digest(hash, certificate).as_ref().to_vec())
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    trust: Option<Trust>,
    /// The name that the certificate must have.
    host: Option<String>,
}

impl Verifier {
    fn new(settings: &Settings) -> Result<Verifier, String> {
        let roots = match &settings.roots {
            Roots::None if settings.ssl_mode >= SslMode::VerifyCa => {
                return Err(
                    "there is nothing to verify the server against; set sslrootcert to a file or `system`"
                        .into(),
                );
            }
            Roots::None => return Ok(Verifier { trust: None, host: None }),
            Roots::System => rustls_native_certs::load_native_certs().certs,
            Roots::File(path) => read_pem(path, "certificate")?,
        };
        let revocations = settings.revocations.as_ref().map(|path| read_pem(path, "revocation list"));
        Ok(Verifier {
            trust: Some(Trust { roots, revocations: revocations.transpose()?.unwrap_or_default() }),
            host: (settings.ssl_mode == SslMode::VerifyFull).then(|| settings.host.clone()),
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        _name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trust) = &self.trust {
            trust.check(own, chain, now).map_err(rustls::Error::General)?;
        }
        match &self.host {
            Some(host) if !trust::parse(own).is_ok_and(|own| trust::names_host(&own, host)) => {
                Err(rustls::Error::General(format!("the server's certificate is not for `{host}`")))
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let signer = trust::parse(certificate).map_err(rustls::Error::General)?;
        // Before TLS 1.3 a scheme names the hash, and leaves the curve to the key.
        let of_scheme = ALGORITHMS.mapping.iter().find(|known| known.0 == signed.scheme);
        let id = of_scheme.map(|known| known.1[0].signature_alg_id());
        let alike = ALGORITHMS.all.iter().copied().filter(|known| Some(known.signature_alg_id()) == id);
        match signatures::is_signed(&signer, &Vec::from_iter(alike), message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let signer = trust::parse(certificate).map_err(rustls::Error::General)?;
        let key = signer.public_key().raw;
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signed, &ALGORITHMS)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
