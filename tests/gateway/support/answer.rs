use std::io::Write;
use std::process::{Command, Stdio};

use reqwest::blocking::RequestBuilder;
use reqwest::header::HeaderMap;

use super::assert_has;

/// A reply. Every ACK and TSR that a test sees is validated against our schemas.
#[derive(Debug)]
pub struct Answer {
    pub code: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Answer {
    #[track_caller]
    pub fn of(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let (code, headers) = (response.status().as_u16(), response.headers().clone());
        Self { code, headers, body: String::from_utf8_lossy(&response.bytes().unwrap()).into_owned() }.validated()
    }

    #[track_caller]
    pub fn of_file(body: String) -> Self {
        Self { code: 200, headers: HeaderMap::new(), body }.validated()
    }

    #[track_caller]
    fn validated(self) -> Self {
        if !self.body.contains("eaglemlType=\"Task") {
            return self;
        }
        let (schema, document) = match self.body.split_once("<soapenv:Body>") {
            Some((_, rest)) => ("schemas/service.xsd", rest.split_once("</soapenv:Body>").unwrap().0),
            None => ("schemas/eagleml.xsd", self.body.as_str()),
        };
        let mut xmllint = Command::new("xmllint");
        xmllint.args(["--noout", "--schema", schema, "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut xmllint = xmllint.spawn().expect("xmllint is installed");
        xmllint.stdin.take().unwrap().write_all(document.as_bytes()).unwrap();
        let verdict = xmllint.wait_with_output().unwrap();
        assert!(verdict.status.success(), "{}\n{document}", String::from_utf8_lossy(&verdict.stderr));
        self
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The texts of all elements with this local name, which is how clients read a reply.
    #[track_caller]
    pub fn all(&self, name: &str) -> Vec<String> {
        let document = roxmltree::Document::parse(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"));
        let named = document.descendants().filter(|node| node.tag_name().name() == name);
        named.map(|node| node.text().unwrap_or_default().to_owned()).collect()
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        self.all(name).into_iter().next().unwrap_or_else(|| panic!("no <{name}> in {}", self.body))
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn expect(self, status: &str) -> Self {
        assert_eq!(self.text("status"), status, "{:.3000}", self.body);
        self
    }

    #[track_caller]
    pub fn accepted(self) -> Self {
        assert_eq!((self.code, self.text("isNegative").as_str()), (200, "false"), "{}", self.body);
        self
    }

    #[track_caller]
    pub fn refused(self, code: i32, part: &str) -> Self {
        assert_eq!((self.code, self.text("isNegative").as_str()), (200, "true"), "{}", self.body);
        self.says(code, part)
    }

    /// One of the reasons has this code and holds this text.
    #[track_caller]
    pub fn says(self, code: i32, part: &str) -> Self {
        let mut reasons = self.all("reasonCode").into_iter().zip(self.all("description"));
        let found = reasons.any(|(each, description)| each == code.to_string() && description.contains(part));
        assert!(found, "no reason {code} with {part:?} in {:.3000}", self.body);
        self
    }

    #[track_caller]
    pub fn fault(self, code: u16, part: &str) -> Self {
        assert_eq!(self.code, code, "{}", self.body);
        assert_has(&[self.all("faultstring"), self.all("Text")].concat().concat(), part);
        self
    }
}
