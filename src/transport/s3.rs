use std::io::Read;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{Certificate, ClientOptions, Error, ObjectStoreExt, RetryConfig};
use reqwest::Url;
use tokio::runtime::Handle;

use super::endpoint::network_fault;
use super::{IfExists, Login, PATIENCE, Published, Tls, Transport, join};
use crate::queue::Fault;

/// With S3's 10,000 parts, this allows 80 GiB.
const PART: u64 = 8 << 20;

pub(super) struct S3 {
    store: AmazonS3,
    folder: String,
}

pub(super) fn connect(
    url: &Url,
    login: &Login,
    tls: &Tls,
    region: &str,
    bucket: &str,
    folder: &str,
) -> Result<S3, Fault> {
    let mut options = ClientOptions::new().with_allow_http(url.scheme() == "http").with_timeout(4 * PATIENCE);
    for authority in
        tls.authorities_pem.as_deref().map(Certificate::from_pem_bundle).transpose().map_err(fault)?.unwrap_or_default()
    {
        options = options.with_root_certificate(authority);
    }
    // The keys are always given, so the library never asks a cloud's metadata service for some.
    let mut builder = AmazonS3Builder::new()
        .with_access_key_id(login.user.as_deref().unwrap_or_default())
        .with_secret_access_key(login.password.as_deref().unwrap_or_default())
        .with_endpoint(url.as_str().trim_end_matches('/'))
        .with_region(region)
        .with_bucket_name(bucket)
        .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
        .with_client_options(options);
    if let Some(token) = &login.token {
        builder = builder.with_token(token);
    }
    Ok(S3 { store: builder.build().map_err(fault)?, folder: folder.trim_matches('/').into() })
}

fn fault(error: Error) -> Fault {
    match error {
        Error::PermissionDenied { .. }
        | Error::Unauthenticated { .. }
        | Error::NotFound { .. }
        | Error::InvalidPath { .. } => Fault::Permanent(error.to_string()),
        other => network_fault(other),
    }
}

impl S3 {
    fn path(&self, name: &str) -> Result<Path, Fault> {
        Path::parse(join(&self.folder, name)).map_err(|error| fault(error.into()))
    }
}

impl Transport for S3 {
    fn upload(&mut self, name: &str, content: &mut dyn Read, _: IfExists) -> Result<Published, Fault> {
        let (path, runtime) = (self.path(name)?, Handle::current());
        let mut next_part = || {
            let mut part = Vec::new();
            content.take(PART).read_to_end(&mut part).map(|_| part)
        };
        let mut part = next_part()?;
        if (part.len() as u64) < PART {
            return runtime.block_on(self.store.put(&path, part.into())).map(|_| Published::Done).map_err(fault);
        }
        let mut upload = runtime.block_on(self.store.put_multipart(&path)).map_err(fault)?;
        let send_all = || {
            while !part.is_empty() {
                let sending = runtime.spawn(upload.put_part(part.into()));
                part = next_part()?;
                runtime.block_on(sending)?.map_err(fault)?;
            }
            runtime.block_on(upload.complete()).map_err(fault)
        };
        // The parts of an unfinished upload are invisible, and billed.
        send_all().map(|_| Published::Done).inspect_err(|_| _ = runtime.block_on(upload.abort()))
    }

    /// Unlike a delivery, this minds a refused look: a wrong key is by far its likeliest cause.
    fn probe(&mut self) -> Result<(), Fault> {
        match Handle::current().block_on(self.store.head(&self.path("eaglegate-probe")?)) {
            Err(Error::NotFound { .. }) => Ok(()),
            found => found.map(drop).map_err(fault),
        }
    }

    fn exists(&mut self, name: &str) -> Result<bool, Fault> {
        match Handle::current().block_on(self.store.head(&self.path(name)?)) {
            Err(Error::NotFound { .. } | Error::PermissionDenied { .. }) => Ok(false),
            found => found.map(|_| true).map_err(fault),
        }
    }
}
