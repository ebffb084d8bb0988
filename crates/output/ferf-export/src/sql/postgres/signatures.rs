//! The signature algorithms for TLS: those of `ring`, and ECDSA on P-521, which it lacks and libpq accepts.

use std::sync::LazyLock;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use ring::digest;
use rustls::SignatureScheme;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, alg_id,
};
use webpki::RawPublicKeyEntity;
use x509_parser::prelude::X509Certificate;

pub type Algorithm = &'static dyn SignatureVerificationAlgorithm;

#[derive(Debug)]
struct P521 {
    hash: &'static digest::Algorithm,
    id: AlgorithmIdentifier,
}

static WITH_SHA256: P521 = P521 { hash: &digest::SHA256, id: alg_id::ECDSA_SHA256 };
static WITH_SHA384: P521 = P521 { hash: &digest::SHA384, id: alg_id::ECDSA_SHA384 };
static WITH_SHA512: P521 = P521 { hash: &digest::SHA512, id: alg_id::ECDSA_SHA512 };

impl SignatureVerificationAlgorithm for P521 {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let hash = digest::digest(self.hash, message);
        VerifyingKey::from_sec1_bytes(key)
            .and_then(|key| key.verify_prehash(hash.as_ref(), &Signature::from_der(signature)?))
            .map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange; the other provider is a far bigger C build"
)]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
    static P521: [Algorithm; 3] = [&WITH_SHA256, &WITH_SHA384, &WITH_SHA512];
    let of_ring = provider().signature_verification_algorithms;
    let scheme = (SignatureScheme::ECDSA_NISTP521_SHA512, &P521[2..]);
    WebPkiSupportedAlgorithms {
        all: [of_ring.all, &P521].concat().leak(),
        mapping: [of_ring.mapping, &[scheme]].concat().leak(),
    }
});

/// Whether the key in `signer` made `signature` by one of `algorithms`.
pub fn is_signed(
    signer: &X509Certificate,
    algorithms: &[Algorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
    RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
        algorithms.iter().any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}
