//! Authenticated encryption under the master key.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::platform::home;

/// The keys of a key file, one on each line. The first key seals. A second key exists only during a rotation.
pub(super) struct SealingKeys(Vec<String>);

impl SealingKeys {
    pub fn generate() -> Self {
        Self(vec![BASE64_STANDARD.encode(rand::random::<[u8; 32]>())])
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let lines: Vec<String> =
            text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect();
        ensure!(
            lines.first().is_some_and(|key| key.len() >= 32),
            "a key has at least 32 characters; `openssl rand -base64 32` makes one"
        );
        Ok(Self(lines))
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let keys = fs::read_to_string(path).map_err(anyhow::Error::from).and_then(|text| Self::parse(&text));
        keys.with_context(|| format!("cannot read the master key {}", path.display()))
    }

    pub fn write(&self, path: &Path) -> anyhow::Result<()> {
        let written = home::write_private(path, self.to_text().as_bytes());
        written.map(drop).with_context(|| format!("cannot write the master key {}", path.display()))
    }

    pub fn to_text(&self) -> String {
        self.0.join("\n") + "\n"
    }

    pub fn followed_by(&self, older: Self) -> Self {
        Self([self.0.clone(), older.0].concat())
    }

    /// Encrypts `secret`. `binding` is authenticated but not stored, so [`Self::open`] must be given the same one.
    pub fn seal(&self, binding: &str, secret: &str) -> String {
        let (nonce, mut bytes) = (rand::random::<[u8; NONCE_LEN]>(), secret.as_bytes().to_vec());
        let sealed = cipher(&self.0[0]).seal_in_place_append_tag(Nonce::from(&nonce), Aad::from(binding), &mut bytes);
        sealed.expect("a secret is far shorter than the cipher's limit");
        BASE64_STANDARD.encode([&nonce[..], &bytes].concat())
    }

    pub fn open(&self, binding: &str, sealed: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk::<NONCE_LEN>()?;
        self.0.iter().find_map(|key| {
            let mut bytes = ciphertext.to_vec();
            let secret = cipher(key).open_in_place(Nonce::from(nonce), Aad::from(binding), &mut bytes).ok()?;
            String::from_utf8(secret.to_vec()).ok()
        })
    }
}

fn cipher(key: &str) -> LessSafeKey {
    let key = blake3::derive_key("eaglegate credentials 1", key.as_bytes());
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &key).expect("the derived key has the cipher's length"))
}
