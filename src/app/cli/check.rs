//! Reports the problems in the configuration, without starting the gateway.

use super::table::printable;
use crate::app::Configuration;
use crate::delivery::pgp::Keyring;
use crate::platform::definitions::Problems;
use crate::platform::home::Home;
use crate::workflows::collecting;
use crate::workflows::i2i::links;

#[derive(clap::Args)]
pub(super) struct Check {
    /// Also connect to each sink, endpoint and i2i link
    #[arg(long)]
    connect: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn run(self, home: Home) -> anyhow::Result<bool> {
        let (root, mut problems) = (home.root().to_owned(), Problems::default());
        let (configuration, runtime) = (Configuration::read(home, &[], &mut problems), tokio::runtime::Runtime::new()?);
        problems.0.extend(runtime.block_on(configuration.refusals()));
        let Configuration { home, settings, definitions, .. } = configuration;
        let profiles = &definitions.profiles;
        let links = links::sinks(profiles, &settings.region).into_iter().map(Ok);
        for sink in profiles.all().into_iter().chain(links) {
            match sink {
                Err(problem) => problems.0.push(format!("{problem:#}")),
                Ok((place, sink)) if self.connect => {
                    let probe = runtime.spawn_blocking(move || sink.endpoint.connect()?.probe());
                    runtime.block_on(probe)?.unwrap_or_else(|fault| problems.add(place, printable(&fault.to_string())));
                }
                Ok(_) => {}
            }
        }
        problems.0.extend(links::problems(profiles));
        let keyring = Keyring::read(&home.certificates());
        problems.0.extend(collecting::problems(&definitions, &keyring));
        let keys = keyring.list();
        problems.0.extend(keys.into_iter().filter(|key| !key.has_secret).filter_map(|key| key.problem));

        let problems = problems.0;
        match problems.as_slice() {
            _ if self.json => super::print(serde_json::json!({ "problems": problems })),
            [] if !root.exists() => {
                super::print(format_args!("{} does not exist yet; the defaults apply.", root.display()))
            }
            [] => super::print(format_args!("No problems in {}.", root.display())),
            _ => problems.iter().for_each(super::print),
        }
        Ok(problems.is_empty())
    }
}
