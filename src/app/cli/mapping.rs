//! Writes a first mapping for a table.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};

use super::{access, print};
use crate::app::configuration::Configuration;
use crate::formats::tables;
use crate::platform::definitions::{Problems, suggestion};
use crate::platform::home::Home;
use crate::workflows::mappings::draft::Draft;

#[derive(clap::Subcommand)]
pub(super) enum Mapping {
    /// Write mappings/NAME.toml in the home, from the header of a CSV file or a workbook
    #[command(after_help = "Example:\n  eaglegate mapping new positions_20260302.csv --name custodian")]
    New {
        file: PathBuf,
        /// The mapping's name [default: the first word in the name of the file]
        #[arg(long)]
        name: Option<String>,
        /// The type of its records, such as warehousePosition [default: what the columns suggest]
        #[arg(long)]
        object: Option<String>,
        /// The sheet of a workbook [default: the one with the most columns]
        #[arg(long)]
        sheet: Option<String>,
    },
}

impl Mapping {
    pub fn run(self, home: Home) -> anyhow::Result<bool> {
        let Self::New { file, name, object, sheet } = self;
        access::require_readable(&home)?;
        access::prepare(&home)?;
        let Configuration { home, settings, definitions, .. } =
            Configuration::read(home, &[], &mut Problems::default());
        let mappings = &definitions.mappings;
        let read = || {
            anyhow::Ok(tables::sample(&mut BufReader::new(File::open(&file)?), sheet.as_deref(), &settings.limits())?)
        };
        let sample = read().with_context(|| format!("cannot read {}", file.display()))?;

        let file_name = &file.file_name().unwrap_or_default().to_string_lossy();
        let first_word = file_name.split(|each: char| !each.is_alphabetic()).find(|word| !word.is_empty());
        let name = &name.unwrap_or_else(|| first_word.unwrap_or_default().to_lowercase());
        let is_name = !name.is_empty() && name.chars().all(|each| each.is_alphanumeric() || "-_".contains(each));
        ensure!(is_name, "give the mapping a --name of letters, digits, - and _");
        let object = object.as_deref().map(|name| {
            let hint = || suggestion(name, mappings.objects.iter().map(|object| object.name.as_str()));
            mappings
                .object(name)
                .map(|object| &**object)
                .ok_or_else(|| anyhow!("no feed has the object {name}.{}", hint()))
        });
        let text = Draft { name, file_name, sample: &sample }
            .write(object.transpose()?, mappings)
            .context("the columns do not show what the records are; give --object, such as warehousePosition")?;

        let path = home.mappings().join(format!("{name}.toml"));
        ensure!(
            !path.exists() && mappings.named(name).is_none(),
            "there is already a mapping {name}; give another --name"
        );
        File::create_new(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        print(format_args!("{text}\nWrote {}. Check its columns, and then try it:", path.display()));
        print(format_args!("  eaglegate reload\n  eaglegate send {} --dry-run", file.display()));
        Ok(true)
    }
}
