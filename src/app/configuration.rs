use rustls::ServerConfig;

use crate::definitions::Problems;
use crate::home::Home;
use crate::http::tls_config;
use crate::records::Feeds;
use crate::settings::Settings;
use crate::streams::Streams;

/// All that the operator has configured, read and checked. Making one changes nothing.
pub struct Configuration {
    pub home: Home,
    pub settings: Settings,
    pub streams: Streams,
    pub feeds: Feeds,
    pub tls: Option<ServerConfig>,
}

impl Configuration {
    pub fn load(home: Home, flags: &[(&str, Option<String>)]) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let settings = Settings::load(&home, flags, &mut problems);
        let streams = Streams::load(&home, &mut problems);
        let feeds = Feeds::load(&home.feeds(), &mut problems);
        let tls = settings.tls_certificate.as_ref().zip(settings.tls_key.as_ref()).and_then(|(certificate, key)| {
            let config = tls_config(&home.root().join(certificate), &home.root().join(key));
            config.map_err(|error| problems.add(home.settings_file().display(), format!("{error:#}"))).ok()
        });
        if problems.0.is_empty() { Ok(Self { home, settings, streams, feeds, tls }) } else { Err(problems) }
    }
}
