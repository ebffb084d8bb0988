//! Answers to a server's requests for a password: in the clear, by MD5, or by SCRAM-SHA-256 (RFC 5802).

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};

const MECHANISM: &str = "SCRAM-SHA-256";
const MALFORMED: &str = "the server's request for a password is malformed";
/// Over two thousand times the default; a larger count would look like a hang.
const MOST_ITERATIONS: u32 = 10_000_000;

enum Stage {
    Begun,
    SentNonce(String),
    /// With the signature by which the server shows that it knows the password too.
    SentProof(String),
    Verified,
    Done,
}

pub struct Authenticator<'a> {
    user: &'a str,
    password: Option<&'a [u8]>,
    stage: Stage,
}

impl<'a> Authenticator<'a> {
    pub fn new(user: &'a str, password: Option<&'a [u8]>) -> Self {
        Authenticator { user, password, stage: Stage::Begun }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    /// The reply to an authentication message, if it needs one.
    pub fn answer(&mut self, request: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let (code, data) = request.split_first_chunk().ok_or(MALFORMED)?;
        let password = self.password.ok_or("the server wants a password; put it in ~/.pgpass or PGPASSWORD");
        let (reply, stage) = match (u32::from_be_bytes(*code), &self.stage) {
            (0, Stage::Begun | Stage::Verified) => (None, Stage::Done),
            (3, Stage::Begun) => (Some([password?, b"\0"].concat()), Stage::Begun),
            (5, Stage::Begun) => {
                let stored = md5(&[password?, self.user.as_bytes()].concat());
                (Some(format!("md5{}\0", md5(&[stored.as_bytes(), data].concat())).into()), Stage::Begun)
            }
            (10, Stage::Begun) if data.split(|&byte| byte == 0).any(|name| name == MECHANISM.as_bytes()) => {
                password?;
                let mut random = [0; 18];
                SystemRandom::new().fill(&mut random).map_err(|_| "the system has no random numbers")?;
                let nonce = BASE64.encode(random);
                let first = format!("n,,n=,r={nonce}");
                let length = (first.len() as u32).to_be_bytes();
                (
                    Some([MECHANISM.as_bytes(), b"\0", &length, first.as_bytes()].concat()),
                    Stage::SentNonce(nonce),
                )
            }
            (11, Stage::SentNonce(nonce)) => {
                let (proof, signature) = prove(password?, nonce, data).ok_or(MALFORMED)?;
                (Some(proof.into()), Stage::SentProof(signature))
            }
            (12, Stage::SentProof(signature)) if data == signature.as_bytes() => (None, Stage::Verified),
            (_, Stage::Begun) => {
                return Err("the server wants a way of logging in that ferf lacks, such as GSSAPI; \
                            use a password, a certificate or its Unix socket"
                    .into());
            }
            _ => return Err("the server did not prove that it knows the password".into()),
        };
        self.stage = stage;
        Ok(reply)
    }
}

/// SCRAM's last message from the client, and the one to expect from the server.
fn prove(password: &[u8], own_nonce: &str, challenge: &[u8]) -> Option<(String, String)> {
    let challenge = str::from_utf8(challenge).ok()?;
    let part = |name: &str| challenge.split(',').find_map(|part| part.strip_prefix(name));
    let nonce = part("r=").filter(|nonce| nonce.starts_with(own_nonce))?;
    let iterations = part("i=")?.parse().ok().filter(|count: &NonZeroU32| count.get() <= MOST_ITERATIONS)?;
    let mut salted = [0; 32];
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        iterations,
        &BASE64.decode(part("s=")?).ok()?,
        password,
        &mut salted,
    );

    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
    let reply = format!("c=biws,r={nonce}");
    let exchange = format!("n=,r={own_nonce},{challenge},{reply}");
    let client_key = sign(&salted, "Client Key");
    let mask = sign(digest::digest(&digest::SHA256, client_key.as_ref()).as_ref(), &exchange);
    let proof: Vec<u8> =
        client_key.as_ref().iter().zip(mask.as_ref()).map(|(key, mask)| key ^ mask).collect();
    let signature = sign(sign(&salted, "Server Key").as_ref(), &exchange);
    Some((format!("{reply},p={}", BASE64.encode(proof)), format!("v={}", BASE64.encode(signature))))
}

/// RFC 1321, in hexadecimal. `ring` leaves it out, and older servers still ask for it.
fn md5(message: &[u8]) -> String {
    const SHIFTS: [[u32; 4]; 4] = [[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]];
    let mut padded = [message, &[0x80]].concat();
    padded.resize((padded.len() + 8).next_multiple_of(64) - 8, 0);
    padded.extend((8 * message.len() as u64).to_le_bytes());
    let mut state: [u32; 4] = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];
    for block in padded.chunks_exact(64) {
        let [mut a, mut b, mut c, mut d] = state;
        for step in 0..64 {
            let (mixed, index) = match step / 16 {
                0 => (b & c | !b & d, step),
                1 => (d & b | !d & c, 5 * step + 1),
                2 => (b ^ c ^ d, 3 * step + 5),
                _ => (c ^ (b | !d), 7 * step),
            };
            let word = u32::from_le_bytes(std::array::from_fn(|byte| block[index % 16 * 4 + byte]));
            let constant = ((step as f64 + 1.0).sin().abs() * 2f64.powi(32)) as u32;
            let sum = [mixed, constant, word].into_iter().fold(a, u32::wrapping_add);
            (a, b, c, d) = (d, b.wrapping_add(sum.rotate_left(SHIFTS[step / 16][step % 4])), b, c);
        }
        state = std::array::from_fn(|index| state[index].wrapping_add([a, b, c, d][index]));
    }
    state.map(|word| format!("{:08x}", word.swap_bytes())).concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn md5_gives_the_digests_of_its_standard() {
        assert_eq!(md5(b""), "d41d8cd98f00b204e9800998ecf8427e");
        assert_eq!(md5(&b"1234567890".repeat(8)), "57edf4a22be3c955ac49da2e2107b67a");
    }

    #[test]
    fn a_server_that_skips_its_proof_is_refused() {
        let mut authenticator = Authenticator::new("me", Some(b"secret"));
        assert!(authenticator.answer(b"\0\0\0\x0aSCRAM-SHA-256\0\0").unwrap().is_some());
        assert!(authenticator.answer(b"\0\0\0\0").unwrap_err().contains("did not prove"));
    }
}
