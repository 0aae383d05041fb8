//! The SOAP endpoint of another gateway.

use std::io::{self, BufWriter, Read, Write};

use reqwest::header::CONTENT_TYPE;
use tokio::runtime::Handle;

use super::http::{Http, MAX_IN_MEMORY, with_body};
use super::network_fault;
use crate::queue::Fault;

const LONG_PATH: &str = "/services/eagle/v2/EagleMLWebService20";

pub struct WebService<'a>(pub(super) &'a Http);

impl WebService<'_> {
    /// Posts the body that `write` produces, with the content type that it returns. The server may hold a poll open for
    /// `wait` seconds.
    pub fn call(
        &self,
        action: &str,
        wait: Option<u32>,
        write: impl FnOnce(&mut dyn Write) -> io::Result<String>,
    ) -> Result<Box<dyn Read>, Fault> {
        let mut body = BufWriter::with_capacity(64 << 10, tempfile::spooled_tempfile(MAX_IN_MEMORY));
        let (content_type, mut url) = (write(&mut body)?, self.0.settings.url.clone());
        wait.into_iter().for_each(|seconds| _ = url.query_pairs_mut().append_pair("wait", &seconds.to_string()));
        let request =
            self.0.client.post(url).header(CONTENT_TYPE, content_type).header("SOAPAction", format!("\"{action}\""));
        let response = self.0.send(with_body(request, body.into_inner().map_err(io::Error::from)?)?, |_| false)?;
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        // The answer to an MTOM request is MTOM too. It is an ACK, so it is small enough to read into memory.
        let Some(boundary) =
            content_type.and_then(|text| multer::parse_boundary(text.replace("/related", "/form-data")).ok())
        else {
            return Ok(Box::new(response));
        };
        let mut whole = Vec::new();
        response.take(MAX_IN_MEMORY as u64).read_to_end(&mut whole)?;
        let mut parts = multer::Multipart::new(futures_util::stream::iter([io::Result::Ok(whole)]), boundary);
        let first = async { parts.next_field().await?.ok_or(multer::Error::IncompleteStream)?.bytes().await };
        Ok(Box::new(io::Cursor::new(Handle::current().block_on(first).map_err(network_fault)?)))
    }

    /// Downloads the file of an extract from the other gateway's REST service.
    pub fn result(&self, correlation_id: &str) -> Result<impl Read, Fault> {
        let mut url = self.0.settings.url.clone();
        let endpoint = url.path().trim_end_matches('/').to_owned();
        url.set_path(
            endpoint.strip_suffix(LONG_PATH).or(endpoint.rsplit_once('/').map(|(root, _)| root)).unwrap_or_default(),
        );
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["eagle", "v2", "tasks", correlation_id, "result"]);
        }
        self.0.send(self.0.client.get(url), |_| false)
    }
}
