//! Reads and checks all that the operator has configured.

use crate::app::settings::Settings;
use crate::delivery::credentials::Credentials;
use crate::delivery::profiles::Profiles;
use crate::entrances::http::{Certificate, read_certificate};
use crate::entrances::schedules::Schedules;
use crate::platform::definitions::Problems;
use crate::platform::home::Home;
use crate::producer;
use crate::records::Feeds;
use crate::workflows::streams::Streams;

/// The settings and the definitions of a home. Reading them changes nothing on disk.
pub struct Configuration {
    pub home: Home,
    pub settings: Settings,
    pub streams: Streams,
    pub feeds: Feeds,
    pub profiles: Profiles,
    pub schedules: Schedules,
    pub producer: Option<producer::Config>,
    pub tls: Option<Certificate>,
}

impl Configuration {
    pub fn load(home: Home, flags: &[(&str, Option<String>)]) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let configuration = Self::read(home, flags, &mut problems);
        if problems.0.is_empty() { Ok(configuration) } else { Err(problems) }
    }

    /// Uses defaults in place of what is wrong. Profiles are read later, so that a bad one stops only its own tasks.
    pub fn read(home: Home, flags: &[(&str, Option<String>)], problems: &mut Problems) -> Self {
        let settings = Settings::load(&home, flags, problems);
        let streams = Streams::load(&home, problems);
        let feeds = Feeds::load(&home.feeds(), problems);
        let profiles = Profiles {
            credentials: Credentials::new(&home, settings.master_key_file.clone(), &settings.region),
            allowed_hosts: settings.allowed_hosts.clone(),
            file_root: settings
                .file_sink_root
                .as_ref()
                .map_or_else(|| home.message_center(), |root| home.root().join(root)),
            endpoints: settings.endpoints.clone().into_iter().chain(streams.endpoints()).collect(),
            home: home.clone(),
        };
        let tls = settings.tls_certificate.as_ref().zip(settings.tls_key.as_ref()).and_then(|(certificate, key)| {
            let read = read_certificate(&home.root().join(certificate), &home.root().join(key));
            read.map_err(|error| problems.add(home.settings_file().display(), format!("{error:#}"))).ok()
        });
        let schedules = Schedules::load(&home, settings.time_zone, problems);
        schedules.check_endpoints(&profiles, problems);
        let producer = producer::Config::read(&home, &settings.producer, problems);
        Self { home, settings, streams, feeds, profiles, schedules, producer, tls }
    }
}
