//! SOAP 1.1 and 1.2 around EagleML, and the WSDL that describes it.

mod form;
mod headers;
mod request;
mod wsdl;

pub use form::{FaultCode, Form};
pub use request::{Envelope, Password, Request};
pub use wsdl::wsdl;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Soap11,
    Soap12,
}

impl Version {
    fn namespace(self) -> &'static str {
        match self {
            Self::Soap11 => "http://schemas.xmlsoap.org/soap/envelope/",
            Self::Soap12 => "http://www.w3.org/2003/05/soap-envelope",
        }
    }

    fn media_type(self) -> &'static str {
        match self {
            Self::Soap11 => "text/xml",
            Self::Soap12 => "application/soap+xml",
        }
    }
}
