//! Finds the date from which a key can no longer do its job.

use chrono::{DateTime, Utc};
use sequoia_openpgp::types::KeyFlags;

use super::validity::{Key, WEAK};

impl Key {
    /// The earliest of the dates at which the key itself, its last subkey for encryption, and for a key of our own its
    /// last subkey for signing expire. The date may have passed.
    pub fn expires(&self) -> Option<DateTime<Utc>> {
        let valid = self.cert.with_policy(&*WEAK, None).ok()?;
        let last_subkey = |does_job: &dyn Fn(&KeyFlags) -> bool| {
            let subkeys = valid.keys().subkeys().supported().revoked(false);
            // Some libraries write no flags, and their subkeys are for encryption.
            let for_encryption = || KeyFlags::empty().set_storage_encryption();
            let subkeys = subkeys.filter(|subkey| does_job(&subkey.key_flags().unwrap_or_else(for_encryption)));
            subkeys.map(|subkey| subkey.key_expiration_time()).collect::<Option<Vec<_>>>()?.into_iter().max()
        };
        let dates = [
            valid.primary_key().key_expiration_time(),
            last_subkey(&|flags| flags.for_transport_encryption() || flags.for_storage_encryption()),
            last_subkey(&|flags| self.cert.is_tsk() && flags.for_signing()),
        ];
        dates.into_iter().flatten().min().map(DateTime::from)
    }
}
