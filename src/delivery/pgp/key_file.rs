//! Reads the keys in a file, however it was saved.

use encoding_rs::Encoding;
use sequoia_openpgp::cert::{Cert, CertParser};
use sequoia_openpgp::parse::Parse;

/// Returns each key, or the reason why it cannot be read. The same folder holds SSH keys and `known_hosts`, in which
/// this finds no key.
pub(super) fn read(bytes: &[u8]) -> Vec<anyhow::Result<Cert>> {
    // Windows editors and shells put a byte-order mark before the text, and some write it as UTF-16.
    let text = Encoding::for_bom(bytes).map(|(encoding, _)| encoding.decode(bytes).0);
    CertParser::from_bytes(text.as_deref().map_or(bytes, str::as_bytes)).into_iter().flatten().collect()
}
