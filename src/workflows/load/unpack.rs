//! Takes the files out of an input: it opens archives, decrypts OpenPGP messages and checks their signatures.
//!
//! A message is decrypted to its end before any of it is passed on, because its integrity check and its signature come
//! last. The plaintext waits in a temporary file without a name, which is gone even after a crash.

use std::cell::OnceCell;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use tempfile::SpooledTempFile;

use crate::delivery::pgp::{Decryption, Keyring, NotOpened, Signed, decrypted_name};
use crate::delivery::profiles::Profiles;
use crate::formats::archive::{self, Content, Error, Format};
use crate::formats::limits::{Exceeded, Limits};

const IN_MEMORY: usize = 1 << 20;
const BUFFER: usize = 256 << 10;
/// Some senders sign a file, and then encrypt the result.
const MAX_LAYERS: u32 = 2;
/// A plaintext that is this many times as large as its message is first only measured, so that one which inflates past
/// the limit does not fill the disk.
const SUSPICIOUS_RATIO: u64 = 20;
const HARMLESS_SIZE: u64 = 64 << 20;

type Visit<'a> = &'a mut dyn FnMut(&str, Content<'_>) -> Result<(), Error>;

/// Like [`archive::for_each_member`], but `visit` gets the plaintext of each OpenPGP message, under a name without the
/// ending `.gpg`, `.pgp` or `.asc`. With `signed_by`, a file that this key has not signed cannot be read.
pub(in crate::workflows) fn for_each_file(
    input: impl BufRead + Seek,
    name: &str,
    limits: &Limits,
    profiles: &Profiles,
    signed_by: Option<&str>,
    mut visit: impl FnMut(&str, Content<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut unpacker = Unpacker { limits, profiles, signed_by, keyring: OnceCell::new(), decrypted: 0 };
    unpacker.unpack(input, name, &Wrapping { layers: 0, is_in_zip: false, signed: Signed::No }, &mut visit)
}

struct Unpacker<'a> {
    limits: &'a Limits,
    profiles: &'a Profiles,
    signed_by: Option<&'a str>,
    keyring: OnceCell<Keyring>,
    /// The bytes of plaintext in all messages of the input.
    decrypted: u64,
}

/// What lies around a file.
struct Wrapping {
    layers: u32,
    is_in_zip: bool,
    signed: Signed,
}

impl Unpacker<'_> {
    fn unpack(
        &mut self,
        mut input: impl BufRead + Seek,
        name: &str,
        around: &Wrapping,
        visit: Visit<'_>,
    ) -> Result<(), Error> {
        let is_zip = Format::of(&mut input)? == Format::Zip;
        // A member stays one file whether it can be decrypted or not, because a retry knows the files by their number.
        if is_zip && around.is_in_zip {
            return self.pass_on(name, &mut input, around, visit);
        }
        let around = Wrapping { is_in_zip: is_zip || around.is_in_zip, signed: around.signed.clone(), ..*around };
        archive::for_each_member(input, name, self.limits, |name, content| {
            let content = match content {
                Ok(content) => content,
                Err(problem) => return visit(name, Err(problem)),
            };
            match Format::of(&mut &mut *content) {
                Ok(Format::OpenPgp) => self.open(name, content, &around, visit),
                Ok(_) => self.pass_on(name, content, &around, visit),
                Err(error) => self.pass_on(name, &mut BufReader::new(Failing(Some(error))), &around, visit),
            }
        })
    }

    fn pass_on(&self, name: &str, file: &mut dyn BufRead, around: &Wrapping, visit: Visit<'_>) -> Result<(), Error> {
        visit(name, self.signed_by.and_then(|signer| around.signed.problem(signer)).map_or(Ok(file), Err))
    }

    fn open(&mut self, name: &str, message: &mut dyn Read, around: &Wrapping, visit: Visit<'_>) -> Result<(), Error> {
        if around.layers == MAX_LAYERS {
            return visit(name, Err("it is encrypted or signed more than twice".into()));
        }
        match self.decrypt(message) {
            Ok((plaintext, signed)) => {
                let is_known = around.signed == Signed::Yes || signed == Signed::No;
                let signed = if is_known { around.signed.clone() } else { signed };
                let around = Wrapping { layers: around.layers + 1, signed, ..*around };
                self.unpack(BufReader::with_capacity(BUFFER, plaintext), decrypted_name(name), &around, visit)
            }
            Err(NotOpened::Refused(problem)) => visit(name, Err(problem)),
            Err(NotOpened::Io(error)) if error.raw_os_error().is_some() => Err(error.into()),
            Err(NotOpened::Io(error)) => match error.downcast::<Exceeded>() {
                Ok(exceeded) => Err(exceeded.into()),
                Err(error) => self.pass_on(name, &mut BufReader::new(Failing(Some(error))), around, visit),
            },
        }
    }

    fn decrypt(&mut self, message: &mut dyn Read) -> Result<(SpooledTempFile, Signed), NotOpened> {
        let mut copy = tempfile::spooled_tempfile(IN_MEMORY);
        let size = io::copy(&mut BufReader::with_capacity(BUFFER, message), &mut copy)?;
        let keyring = self.keyring.get_or_init(|| Keyring::read(&self.profiles.home.certificates()));
        let decryption = Decryption { keyring, credentials: &self.profiles.credentials, signed_by: self.signed_by };
        let mut keep_until = self.decrypted + HARMLESS_SIZE.max(size * SUSPICIOUS_RATIO);
        loop {
            let (file, limit) = (tempfile::spooled_tempfile(IN_MEMORY), self.limits.inflated_size);
            let mut plaintext = Plaintext { file, total: self.decrypted, keep_until, limit };
            copy.rewind()?;
            let opened = decryption.open(BufReader::with_capacity(BUFFER, &mut copy), &mut plaintext);
            if opened.is_err() || plaintext.total <= keep_until {
                self.decrypted = plaintext.total;
                plaintext.file.rewind()?;
                return Ok((plaintext.file, opened?));
            }
            keep_until = plaintext.total;
        }
    }
}

/// Counts plaintext against the limit, and stores it while the total is at most `keep_until`.
struct Plaintext {
    file: SpooledTempFile,
    total: u64,
    keep_until: u64,
    limit: u64,
}

impl Write for Plaintext {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.total += bytes.len() as u64;
        if self.total > self.limit {
            return Err(io::Error::other(Exceeded::InflatedSize(self.limit)));
        }
        if self.total <= self.keep_until {
            self.file.write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives a file's reader the error that was met while looking at the file, so that it is reported like any other.
struct Failing(Option<io::Error>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.0.take().unwrap_or_else(|| io::ErrorKind::InvalidData.into()))
    }
}
