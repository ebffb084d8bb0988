//! Chooses the answer to each of a server's requests for a password. `postgres-protocol` computes it.

use std::io;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{self, ChannelBinding, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::settings::Binding;

const UNPROVEN: &str = "the server did not prove that it knows the password";
const UNBOUND: &str = "channel_binding=require needs TLS and a password that goes by SCRAM, \
                       which this server did not offer";

enum Stage {
    Begun,
    Exchanging(Box<ScramSha256>),
    Verified,
    Done,
}

pub struct Authenticator<'a> {
    user: &'a str,
    password: Option<&'a [u8]>,
    binding: Binding,
    /// The hash of the server's certificate, to which SCRAM can be bound.
    end_point: Option<Vec<u8>>,
    stage: Stage,
}

impl<'a> Authenticator<'a> {
    pub fn new(
        user: &'a str,
        password: Option<&'a [u8]>,
        binding: Binding,
        end_point: Option<Vec<u8>>,
    ) -> Self {
        let end_point = end_point.filter(|_| binding != Binding::Disable);
        Authenticator { user, password, binding, end_point, stage: Stage::Begun }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    /// Adds the reply to `request`, if it needs one, to `out`.
    pub fn answer(&mut self, request: Message, out: &mut BytesMut) -> Result<(), String> {
        let failed = |error: io::Error| format!("logging in failed: {error}");
        let password = self.password.ok_or("the server wants a password; put it in ~/.pgpass or PGPASSWORD");
        match (request, &mut self.stage) {
            (Message::AuthenticationSasl(offer), Stage::Begun) => {
                let has_plus = offer.mechanisms().any(|name| Ok(name == sasl::SCRAM_SHA_256_PLUS));
                let (mechanism, binding) = self.mechanism(has_plus.map_err(failed)?)?;
                let exchange = ScramSha256::new(password?, binding);
                frontend::sasl_initial_response(mechanism, exchange.message(), out).map_err(failed)?;
                self.stage = Stage::Exchanging(Box::new(exchange));
            }
            (Message::AuthenticationSaslContinue(challenge), Stage::Exchanging(exchange)) => {
                exchange.update(challenge.data()).map_err(failed)?;
                frontend::sasl_response(exchange.message(), out).map_err(failed)?;
            }
            (Message::AuthenticationSaslFinal(proof), Stage::Exchanging(exchange)) => {
                exchange.finish(proof.data()).map_err(|_| UNPROVEN)?;
                self.stage = Stage::Verified;
            }
            (_, Stage::Begun) if self.binding == Binding::Require => return Err(UNBOUND.into()),
            (Message::AuthenticationOk, Stage::Begun | Stage::Verified) => self.stage = Stage::Done,
            (Message::AuthenticationCleartextPassword, Stage::Begun) => {
                frontend::password_message(password?, out).map_err(failed)?;
            }
            (Message::AuthenticationMd5Password(request), Stage::Begun) => {
                let hash = md5_hash(self.user.as_bytes(), password?, request.salt());
                frontend::password_message(hash.as_bytes(), out).map_err(failed)?;
            }
            (_, Stage::Begun) => {
                return Err("the server wants a way of logging in that ferf lacks, such as GSSAPI; \
                            use a password, a certificate or its Unix socket"
                    .into());
            }
            _ => return Err(UNPROVEN.into()),
        }
        Ok(())
    }

    fn mechanism(&mut self, server_binds: bool) -> Result<(&'static str, ChannelBinding), &'static str> {
        match (self.end_point.take(), server_binds) {
            (Some(hash), true) => Ok((sasl::SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))),
            _ if self.binding == Binding::Require => Err(UNBOUND),
            // Saying that we could have bound lets a server notice that its offer was tampered with.
            (Some(_), false) => Ok((sasl::SCRAM_SHA_256, ChannelBinding::unrequested())),
            (None, _) => Ok((sasl::SCRAM_SHA_256, ChannelBinding::unsupported())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(body: &[u8]) -> Message {
        let bytes = [b"R", &(body.len() as u32 + 4).to_be_bytes()[..], body].concat();
        Message::parse(&mut BytesMut::from(&bytes[..])).unwrap().unwrap()
    }

    #[test]
    fn a_server_that_skips_its_proof_is_refused() {
        let mut authenticator = Authenticator::new("me", Some(b"secret"), Binding::Prefer, None);
        let mut out = BytesMut::new();
        authenticator.answer(request(b"\0\0\0\x0aSCRAM-SHA-256\0\0"), &mut out).unwrap();
        assert_eq!(authenticator.answer(request(b"\0\0\0\0"), &mut out).unwrap_err(), UNPROVEN);
    }

    #[test]
    fn a_required_binding_sends_no_password_in_the_clear() {
        let mut authenticator = Authenticator::new("me", Some(b"secret"), Binding::Require, Some(vec![1]));
        let mut out = BytesMut::new();
        assert_eq!(authenticator.answer(request(b"\0\0\0\x03"), &mut out).unwrap_err(), UNBOUND);
        assert!(out.is_empty());
    }
}
