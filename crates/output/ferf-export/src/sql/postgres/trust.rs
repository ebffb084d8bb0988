//! Whether to believe a server's certificate, by the rules that libpq's manual gives.
//!
//! `rustls` checks certificates as the web uses them. Database servers also have those of X.509 version 1,
//! which PostgreSQL's manual shows how to make, and names in the common name. Those, and revocation lists
//! of either version, are checked here.

use std::net::IpAddr;
use std::path::Path;

use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use rustls::server::ParsedCertificate;
use x509_parser::prelude::{
    ASN1Time, CertificateRevocationList, FromDer, GeneralName, ParsedExtension, X509Certificate, X509Version,
};

use super::signatures::{ALGORITHMS, is_signed};

/// Everything of one kind in a PEM file.
pub fn read_pem<T: PemObject>(path: &Path, kind: &str) -> Result<Vec<T>, String> {
    match T::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(list) if list.is_empty() => Err(format!("{} holds no {kind} in PEM form", path.display())),
        read => read.map_err(|error| format!("{}: {error}", path.display())),
    }
}

pub fn parse<'a>(certificate: &'a CertificateDer) -> Result<X509Certificate<'a>, String> {
    let parsed = X509Certificate::from_der(certificate);
    Ok(parsed.map_err(|error| format!("the server's certificate is malformed: {error}"))?.1)
}

#[derive(Debug)]
pub struct Trust {
    pub roots: Vec<CertificateDer<'static>>,
    /// If there are any, each certificate must have one from its issuer.
    pub revocations: Vec<CertificateRevocationListDer<'static>>,
}

impl Trust {
    /// `chain` is what the server sent after its `own` certificate.
    pub fn check(&self, own: &CertificateDer, chain: &[CertificateDer], now: UnixTime) -> Result<(), String> {
        let leaf = parse(own)?;
        // A self-signed certificate is often marked as an authority's, which the web does not allow.
        let is_for_the_web = leaf.version() == X509Version::V3 && !self.roots.contains(own);
        if is_for_the_web {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(self.roots.iter().cloned());
            ParsedCertificate::try_from(own)
                .and_then(|own| {
                    verify_server_cert_signed_by_trust_anchor(&own, &store, chain, now, ALGORITHMS.all)
                })
                .map_err(|error| error.to_string())?;
            if self.revocations.is_empty() {
                return Ok(());
            }
        }

        let roots: Vec<_> = self.roots.iter().filter_map(|root| parse(root).ok()).collect();
        let chain = chain.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let mut subject = &leaf;
        for depth in 0..=chain.len() + roots.len() {
            if !subject.validity().is_valid() {
                return Err(format!("the certificate of `{}` is out of date", subject.subject()));
            }
            let is_root = roots.iter().any(|root| root.as_raw() == subject.as_raw());
            let issuer = roots.iter().chain(&chain).find(|issuer| {
                let is_itself = issuer.as_raw() == subject.as_raw();
                (is_itself || may_issue(issuer, depth, &roots, is_for_the_web)) && has_issued(issuer, subject)
            });
            if let Some(issuer) = issuer {
                self.check_revocation(subject, issuer)?;
            }
            match issuer {
                _ if is_root => return Ok(()),
                Some(issuer) => subject = issuer,
                None => break,
            }
        }
        Err("no trusted authority has signed the server's certificate".into())
    }

    fn check_revocation(&self, subject: &X509Certificate, issuer: &X509Certificate) -> Result<(), String> {
        let (now, mut is_covered) = (ASN1Time::now(), self.revocations.is_empty());
        for list in &self.revocations {
            let (_, list) = CertificateRevocationList::from_der(list)
                .map_err(|error| format!("a certificate revocation list is malformed: {error}"))?;
            let signature = &list.signature_value.data;
            if list.issuer().as_raw() != subject.issuer().as_raw()
                || !is_signed(issuer, ALGORITHMS.all, list.tbs_cert_list.as_ref(), signature)
            {
                continue;
            }
            if list.iter_revoked_certificates().any(|revoked| *revoked.serial() == subject.serial) {
                return Err(format!("the certificate of `{}` is revoked", subject.subject()));
            }
            is_covered |= list.last_update() <= now && list.next_update().is_none_or(|next| now <= next);
        }
        match is_covered {
            true => Ok(()),
            false => {
                Err(format!("there is no current certificate revocation list from `{}`", issuer.subject()))
            }
        }
    }
}

fn has_issued(issuer: &X509Certificate, subject: &X509Certificate) -> bool {
    issuer.subject().as_raw() == subject.issuer().as_raw()
        && is_signed(issuer, ALGORITHMS.all, subject.tbs_certificate.as_ref(), &subject.signature_value.data)
}

/// Whether `issuer` may sign a certificate that has `depth` others below it. Unless `rustls` has checked the
/// chain, an authority with a restriction that we do not apply may not.
fn may_issue(issuer: &X509Certificate, depth: usize, roots: &[X509Certificate], is_checked: bool) -> bool {
    let is_old_root =
        issuer.version() == X509Version::V1 && roots.iter().any(|root| root.as_raw() == issuer.as_raw());
    let allows = issuer.extensions().iter().all(|extension| match extension.parsed_extension() {
        ParsedExtension::BasicConstraints(basic) => {
            basic.path_len_constraint.is_none_or(|most| depth <= most as usize)
        }
        ParsedExtension::KeyUsage(usage) => usage.key_cert_sign(),
        ParsedExtension::ExtendedKeyUsage(usage) => usage.server_auth || usage.any,
        ParsedExtension::NameConstraints(_) => is_checked,
        _ => is_checked || !extension.critical,
    });
    is_old_root || issuer.is_ca() && allows
}

/// Whether `certificate` is for `host`. The common name counts if it lists no other name of the host's kind.
pub fn names_host(certificate: &X509Certificate, host: &str) -> bool {
    let address = host.parse::<IpAddr>().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let Ok(listed) = certificate.subject_alternative_name() else { return false };
    let mut has_its_kind = false;
    for name in listed.iter().flat_map(|listed| &listed.value.general_names) {
        match name {
            GeneralName::DNSName(name) if matches(name, host) => return true,
            GeneralName::IPAddress(octets) if address.as_deref() == Some(octets) => return true,
            GeneralName::DNSName(_) => has_its_kind |= address.is_none(),
            GeneralName::IPAddress(_) => has_its_kind |= address.is_some(),
            _ => {}
        }
    }
    let common = certificate.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
    !has_its_kind && common.is_some_and(|name| matches(name, host))
}

/// A leading `*` stands for one label.
fn matches(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => !label.is_empty() && domain.eq_ignore_ascii_case(rest),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_wildcard_stands_for_one_label() {
        assert!(matches("*.Example.org", "db.example.org") && matches("DB", "db"));
        for host in ["example.org", "a.db.example.org", ".example.org", "db.example.org.x"] {
            assert!(!matches("*.example.org", host), "{host}");
        }
    }
}
