//! A bucket in S3, or in a store with the same interface.

use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{ClientOptions, Error, ObjectStore, ObjectStoreExt, PutPayload, RetryConfig};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderValue, IF_NONE_MATCH};
use tokio::runtime::Handle;

use super::cfg::web_url;
use super::{
    Cfg, IfExists, Listing, Login, Presence, Published, RemoteFolder, Server, Settings, Source, Stamp, TIMEOUT, Tls,
    Transport, UploadKind, http, join, location, network_fault,
};
use crate::queue::Fault;

/// With S3's 10,000 parts, this allows 80 GiB.
const PART_SIZE: u64 = 8 << 20;

#[derive(PartialEq)]
pub(super) struct S3Settings {
    url: Url,
    login: Login,
    tls: Tls,
    region: String,
    bucket: String,
    folder: String,
}

impl Settings for S3Settings {
    fn read(cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Self> {
        let region = cfg.keys.trimmed("region")?.unwrap_or_else(|| "us-east-1".into());
        let url = cfg.keys.trimmed("endpoint")?.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let url = web_url(&url).context("endpoint")?;
        let bucket = cfg.keys.required("bucket")?;
        let folder = location::in_bucket(&cfg.keys.trimmed("location")?.unwrap_or_default(), &bucket)?;
        Ok(Self { url, login, tls: cfg.tls()?, region, bucket, folder })
    }

    fn check_login(&self) -> anyhow::Result<()> {
        let Login { user, password, .. } = &self.login;
        ensure!(user.is_some() && password.is_some(), "credentials needs access_key_id and secret_access_key");
        Ok(())
    }

    fn server(&self) -> Option<Server> {
        Server::of(&self.url)
    }

    fn has_same_security(&self, other: &Self) -> bool {
        self.url.scheme() == other.url.scheme() && self.tls == other.tls
    }

    fn upload_kind(&self) -> UploadKind {
        UploadKind::ConditionalPut
    }

    fn location(&self, name: &str) -> String {
        format!("s3://{}/{}", self.bucket, join(&self.folder, name))
    }

    fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        Ok(Box::new(S3::connect(self)?))
    }
}

struct S3 {
    store: AmazonS3,
    /// Sends `If-None-Match: *` with each request. The library has no such option for an upload in parts.
    exclusive_store: AmazonS3,
    bucket: String,
    folder: String,
}

/// Gives the library our own client, which checks certificates as the other transports do.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> Result<HttpClient, Error> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl S3 {
    fn connect(S3Settings { url, login, tls, region, bucket, folder }: &S3Settings) -> Result<Self, Fault> {
        // The keys are always given, so the library never asks a cloud's metadata service for them.
        let mut builder = AmazonS3Builder::new()
            .with_access_key_id(login.user.as_deref().unwrap_or_default())
            .with_secret_access_key(login.password.as_deref().unwrap_or_default())
            .with_endpoint(url.as_str().trim_end_matches('/'))
            .with_region(region)
            .with_bucket_name(bucket)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_allow_http(url.scheme() == "http");
        if let Some(token) = &login.token {
            builder = builder.with_token(token);
        }
        let store = |headers: HeaderMap| {
            let client = http::client(tls.config()?).http1_only().timeout(4 * TIMEOUT).default_headers(headers).build();
            builder.clone().with_http_connector(Connector(client.map_err(network_fault)?)).build().map_err(fault)
        };
        Ok(Self {
            store: store(HeaderMap::new())?,
            exclusive_store: store(HeaderMap::from_iter([(IF_NONE_MATCH, HeaderValue::from_static("*"))]))?,
            bucket: bucket.into(),
            folder: folder.into(),
        })
    }

    fn path(&self, name: &str) -> Result<Path, Fault> {
        Path::parse(join(&self.folder, name)).map_err(|error| fault(error.into()))
    }

    /// Sends the request that makes the object appear.
    fn commit<T>(
        &mut self,
        name: &str,
        if_exists: IfExists,
        request: impl AsyncFn(&AmazonS3) -> Result<T, Error>,
    ) -> Result<Published, Fault> {
        let store = if if_exists == IfExists::Keep { &self.exclusive_store } else { &self.store };
        match Handle::current().block_on(request(store)) {
            Ok(_) => Ok(Published::Done),
            Err(Error::Precondition { .. } | Error::NotModified { .. }) => Ok(Published::NameTaken),
            Err(error) if if_exists == IfExists::Keep && error.to_string().contains("501 Not Implemented") => {
                match self.look_up(name)? {
                    Presence::Absent => self.commit(name, IfExists::Replace, request),
                    Presence::Present => Ok(Published::NameTaken),
                    Presence::Unknown => Err(Fault::Permanent(format!(
                        "the store has no conditional writes, and will not say whether {name} exists. \
                         Let the key read and list the bucket, or set if_exists to replace"
                    ))),
                }
            }
            Err(error) => Err(fault(error)),
        }
    }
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

impl Transport for S3 {
    fn upload(&mut self, name: &str, content: &mut dyn Read, if_exists: IfExists) -> Result<Published, Fault> {
        let (path, runtime) = (self.path(name)?, Handle::current());
        let mut next_part = || {
            let mut part = Vec::new();
            content.take(PART_SIZE).read_to_end(&mut part).map(|_| PutPayload::from(part))
        };
        let mut part = next_part()?;
        if (part.content_length() as u64) < PART_SIZE {
            return self.commit(name, if_exists, async |store| store.put(&path, part.clone()).await);
        }
        let id = runtime.block_on(self.store.create_multipart(&path)).map_err(fault)?;
        let send_all = || {
            let mut parts = Vec::new();
            while part.content_length() > 0 {
                let (store, path, id, index) = (self.store.clone(), path.clone(), id.clone(), parts.len());
                let sending = runtime.spawn(async move { store.put_part(&path, &id, index, part).await });
                part = next_part()?;
                parts.push(runtime.block_on(sending)?.map_err(fault)?);
            }
            self.commit(name, if_exists, async |store| store.complete_multipart(&path, &id, parts.clone()).await)
        };
        let published = send_all();
        if !matches!(published, Ok(Published::Done)) {
            // The parts of an unfinished upload are invisible, but their storage is still billed.
            _ = runtime.block_on(self.store.abort_multipart(&path, &id));
        }
        published
    }

    /// Unlike a delivery, the probe fails if it may not read, because a wrong key is by far the likeliest cause.
    fn probe(&mut self) -> Result<(), Fault> {
        // This is a GET, because only the body of the answer tells a missing bucket from a missing object.
        match Handle::current().block_on(self.store.get(&self.path("eaglegate-probe")?)) {
            Err(error) if error.to_string().contains("NoSuchBucket") => {
                Err(Fault::Permanent(format!("the bucket {} does not exist", self.bucket)))
            }
            Err(Error::NotFound { .. }) => Ok(()),
            found => found.map(drop).map_err(fault),
        }
    }

    fn look_up(&mut self, name: &str) -> Result<Presence, Fault> {
        match Handle::current().block_on(self.store.head(&self.path(name)?)) {
            Err(Error::NotFound { .. }) => Ok(Presence::Absent),
            Err(Error::PermissionDenied { .. }) => Ok(Presence::Unknown),
            found => found.map(|_| Presence::Present).map_err(fault),
        }
    }

    fn read_back(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault> {
        self.download(name, out)
    }

    fn as_source(&mut self) -> Option<&mut dyn Source> {
        Some(self)
    }
}

/// Only collecting uses this. A delivery needs no temporary name in a bucket.
impl RemoteFolder for S3 {
    /// A bucket has no rename, so this copies and deletes. The copy replaces an object that has the new name.
    fn rename(&mut self, from: &str, to: &str, _: IfExists) -> Result<Published, Fault> {
        let renamed = Handle::current().block_on(self.store.rename(&self.path(from)?, &self.path(to)?));
        renamed.map(|()| Published::Done).map_err(fault)
    }

    fn remove(&mut self, name: &str) -> Result<(), Fault> {
        Handle::current().block_on(self.store.delete(&self.path(name)?)).map_err(fault)
    }

    fn list(&mut self) -> Result<Vec<String>, Fault> {
        Ok(self.list_files()?.files.into_iter().map(|(name, _)| name).collect())
    }

    fn download(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault> {
        let runtime = Handle::current();
        let mut chunks = match runtime.block_on(self.store.get(&self.path(name)?)) {
            Err(Error::NotFound { .. } | Error::PermissionDenied { .. }) => return Ok(false),
            found => found.map_err(fault)?.into_stream(),
        };
        while let Some(chunk) = runtime.block_on(chunks.try_next()).map_err(fault)? {
            out.write_all(&chunk)?;
        }
        Ok(true)
    }
}

impl Source for S3 {
    fn list_files(&mut self) -> Result<Listing, Fault> {
        let folder = self.path("")?;
        let listed = Handle::current().block_on(self.store.list_with_delimiter(Some(&folder))).map_err(fault)?;
        // Consoles make a folder by storing an empty object under its name.
        let files = listed.objects.iter().filter(|object| object.location != folder).filter_map(|object| {
            Some((object.location.filename()?.to_owned(), Stamp::new(object.size, object.last_modified)))
        });
        Ok(Listing { files: files.collect(), resolution: Duration::from_secs(1), appear_whole: true })
    }

    fn version(&mut self, name: &str) -> Result<Option<String>, Fault> {
        match Handle::current().block_on(self.store.head(&self.path(name)?)) {
            Err(Error::NotFound { .. }) => Ok(None),
            found => found.map(|object| Some(format!("{:?} {}", object.e_tag, object.last_modified))).map_err(fault),
        }
    }

    fn make_folder(&mut self, _: &str) {}
}
