use crate::app::Configuration;
use crate::home::Home;

#[derive(clap::Args)]
pub(super) struct Check {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn run(self, home: Home) -> anyhow::Result<bool> {
        let root = home.root().to_owned();
        let problems = Configuration::load(home, &[]).err().unwrap_or_default().0;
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
