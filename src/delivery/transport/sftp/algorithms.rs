//! Which algorithms an SSH session may use.

use ssh2::{Error, MethodType, Session};

/// AES comes first. libssh2 would prefer its own ChaCha20, which is several times slower than the processor's AES.
const CIPHERS: &str = "aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr,aes256-ctr,chacha20-poly1305@openssh.com,aes256-cbc,aes128-cbc";
const HOST_KEY_KINDS: [&str; 6] =
    ["ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521", "ssh-rsa", "ssh-dss"];
/// libssh2 has SHA-1 and DSA only if it was compiled with the flags in `.cargo/config.toml`, which `cargo install` skips.
pub(super) const REINSTALL_HINT: &str = "install eaglegate again with the CFLAGS that its manual gives";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SshAlgorithms {
    Modern,
    /// Also allows SHA-1 and DSA host keys, if the server has nothing better.
    Legacy,
}

impl SshAlgorithms {
    pub fn new(allows_legacy: bool) -> Self {
        if allows_legacy { Self::Legacy } else { Self::Modern }
    }

    /// Returns the allowed kinds of host key, the best first.
    pub(super) fn host_key_kinds(self) -> Vec<&'static str> {
        HOST_KEY_KINDS.into_iter().filter(|kind| self == Self::Legacy || *kind != "ssh-dss").collect()
    }

    /// Sets the session's algorithms. A server has several host keys, and shows the one of `first_kind` if it can.
    pub(super) fn apply(self, session: &Session, first_kind: &str) -> Result<(), Error> {
        let rsa = if self == Self::Legacy { "rsa-sha2-512,rsa-sha2-256,ssh-rsa" } else { "rsa-sha2-512,rsa-sha2-256" };
        let mut kinds = self.host_key_kinds();
        kinds.sort_by_key(|kind| *kind != first_kind);
        session.method_pref(MethodType::HostKey, &kinds.join(",").replace("ssh-rsa", rsa))?;
        session.method_pref(MethodType::SignAlgo, rsa)?;
        session.method_pref(MethodType::CryptCs, CIPHERS)?;
        session.method_pref(MethodType::CryptSc, CIPHERS)?;
        if self == Self::Modern {
            for method in [MethodType::Kex, MethodType::MacCs, MethodType::MacSc] {
                let mut names = session.supported_algs(method)?;
                names.retain(|name| !name.contains("sha1"));
                session.method_pref(method, &names.join(","))?;
            }
        }
        Ok(())
    }

    /// Tells the operator what to do about a server that accepts none of these algorithms.
    pub(super) fn remedy(self, session: &Session) -> String {
        let has_sha1 = session.supported_algs(MethodType::HostKey).is_ok_and(|kinds| kinds.contains(&"ssh-rsa"));
        match self {
            Self::Modern => {
                "If it has only SHA-1 or a DSA host key, which are weak, set legacy_algorithms to true for \
                             this sink, and give `eaglegate trust` the option --legacy-algorithms"
                    .into()
            }
            Self::Legacy if has_sha1 => "Ask its owner to turn on a current one".into(),
            Self::Legacy => format!("This build has no SHA-1; {REINSTALL_HINT}"),
        }
    }
}
