//! A Markdown page of the manual.

use std::path::Path;

pub struct Page {
    pub name: String,
    text: String,
}

/// An `sh` block, with the `text` block that follows it.
pub struct Step<'a> {
    pub commands: &'a str,
    /// Parts of the output, one a line. `…` stands for any text.
    pub output: &'a str,
}

impl Page {
    pub fn read(path: impl AsRef<Path>) -> Self {
        Self { name: path.as_ref().display().to_string(), text: std::fs::read_to_string(path).unwrap() }
    }

    pub fn all() -> Vec<Self> {
        let docs = super::files("docs".as_ref()).into_iter().filter(|path| path.extension() == Some("md".as_ref()));
        docs.chain(["README.md".into(), "CONTRIBUTING.md".into()]).map(Self::read).collect()
    }

    /// Without those that call `scripts/`, which build and test the project itself.
    pub fn steps(&self) -> Vec<Step<'_>> {
        let (mut steps, mut blocks) = (Vec::new(), self.blocks().peekable());
        while let Some((language, commands)) = blocks.next() {
            if language == "sh" && !commands.starts_with("scripts/") {
                let output = blocks.next_if(|(language, _)| *language == "text").map_or("", |(_, text)| text);
                steps.push(Step { commands, output });
            }
        }
        steps
    }

    /// Each `toml` or `xml` block begins with a comment that gives its path in the home.
    pub fn configuration(&self) -> impl Iterator<Item = (&str, &str)> {
        self.blocks().filter_map(|(language, text)| {
            let first_line = text.lines().next()?;
            let path = match language {
                "toml" => first_line.strip_prefix("# "),
                "xml" => first_line.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->")),
                _ => return None,
            };
            Some((path.unwrap_or_else(|| panic!("{}: no comment names the file of\n{text}", self.name)), text))
        })
    }

    /// Those into the project.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        let targets = self.prose().flat_map(|text| text.split("](").skip(1));
        targets.filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|link| !link.contains("://"))
    }

    pub fn has_anchor(&self, anchor: &str) -> bool {
        let headings = self.prose().flat_map(str::lines).filter(|line| line.starts_with('#'));
        headings.map(|line| line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-")).any(|heading| {
            heading.chars().filter(|each| each.is_alphanumeric() || "-_".contains(*each)).eq(anchor.chars())
        })
    }

    fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2)
    }

    /// The language and the text of each.
    fn blocks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
    }
}
