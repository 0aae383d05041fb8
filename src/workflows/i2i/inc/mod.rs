//! Eagle's `.inc` files: XML fragments, of which we read assignments of literals, includes and our `SPOKE` blocks.
//!
//! The rest is Eagle's rule language. It is passed over, unless it mentions a setting that is in use.

mod code;
mod markup;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use markup::Item;

use crate::platform::home::in_any_case;

/// Without this limit, a few files that include each other many times would take almost for ever to read.
const MOST_INCLUDES: usize = 1_000;
const LONGEST_PATH: usize = 1_000;

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    /// The file and the line.
    pub place: String,
}

/// `<SPOKE SID="…" LINKID="…">`.
#[derive(Debug)]
pub struct Block {
    pub sid: String,
    pub link_id: Option<String>,
    pub assignments: Vec<Assignment>,
}

/// What the files say, in the order of reading. If a name is assigned twice, the last assignment counts.
#[derive(Debug, Default)]
pub struct Rules {
    pub assignments: Vec<Assignment>,
    pub blocks: Vec<Block>,
}

pub struct Reader<'a> {
    root: &'a Path,
    is_used: &'a dyn Fn(&str) -> bool,
    rules: Rules,
    open_block: Option<Block>,
    open_files: Vec<PathBuf>,
    includes: usize,
}

impl<'a> Reader<'a> {
    /// `is_used` says of a word in any letter case whether it names a setting that matters to the caller.
    pub fn new(root: &'a Path, is_used: &'a dyn Fn(&str) -> bool) -> Self {
        Self { root, is_used, rules: Rules::default(), open_block: None, open_files: Vec::new(), includes: 0 }
    }

    /// Reads those of the files under the root that exist.
    pub fn files(mut self, names: &[&str]) -> anyhow::Result<Rules> {
        names.iter().try_for_each(|name| self.file(in_any_case(&self.root.join(name)), false, false))?;
        Ok(self.rules)
    }

    pub fn text(mut self, name: &str, text: &str) -> anyhow::Result<Rules> {
        self.interpret(&self.root.join(name), text, false)?;
        Ok(self.rules)
    }

    fn file(&mut self, path: PathBuf, is_required: bool, is_conditional: bool) -> anyhow::Result<()> {
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && !is_required => return Ok(()),
            read => read.with_context(|| format!("cannot read {}", self.name_of(&path)))?,
        };
        self.interpret(&path, &encoding_rs::UTF_8.decode(&bytes).0, is_conditional)
    }

    fn interpret(&mut self, path: &Path, text: &str, in_condition: bool) -> anyhow::Result<()> {
        let name = self.name_of(path);
        ensure!(!self.open_files.iter().any(|open| open == path), "{name} includes itself");
        self.open_files.push(path.into());
        for statement in
            markup::parse(text).map_err(|(line, problem)| anyhow::anyhow!("{name}, line {line}: {problem}"))?
        {
            let place = format!("{name}, line {}", statement.line);
            self.follow(statement.item, in_condition || statement.is_conditional, &place).context(place)?;
        }
        self.open_files.pop();
        Ok(())
    }

    /// No error quotes a value, which may be a password.
    fn follow(&mut self, item: Item, is_conditional: bool, place: &str) -> anyhow::Result<()> {
        match item {
            Item::Assign(name, _) if is_conditional => {
                ensure!(!(self.is_used)(&name), "{name} is set under a condition, which this gateway cannot judge");
            }
            Item::Assign(name, value) => {
                let is_garbled = (self.is_used)(&name) && value.contains(char::REPLACEMENT_CHARACTER);
                ensure!(!is_garbled, "the value of {name} is not UTF-8; save the file as UTF-8");
                let list = self.open_block.as_mut().map_or(&mut self.rules.assignments, |block| &mut block.assignments);
                list.push(Assignment { name, value, place: place.into() });
            }
            Item::Other(text) => {
                let mut words = text.split(|each: char| !each.is_alphanumeric() && each != '_');
                if let Some(name) = words.find(|word| (self.is_used)(word)) {
                    bail!("{name} stands in a statement that this gateway cannot read. Write :{name}: := 'a literal';");
                }
            }
            Item::Include { file, from_root, is_required } => {
                ensure!(file.len() <= LONGEST_PATH, "FILE has more than {LONGEST_PATH} bytes");
                self.includes += 1;
                ensure!(self.includes <= MOST_INCLUDES, "there are more than {MOST_INCLUDES} includes");
                let beside = self.open_files.last().and_then(|open| open.parent()).filter(|_| !from_root);
                let path = in_any_case(&beside.unwrap_or(self.root).join(file.replace('\\', "/")));
                self.file(path.canonicalize().unwrap_or(path), is_required && !is_conditional, is_conditional)?;
            }
            Item::BeginBlock { sid, link_id } => {
                ensure!(
                    self.open_block.is_none() && !is_conditional,
                    "a SPOKE block cannot stand inside another element"
                );
                self.open_block = Some(Block { sid, link_id, assignments: Vec::new() });
            }
            Item::EndBlock => self.rules.blocks.extend(self.open_block.take()),
        }
        Ok(())
    }

    fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(self.root).unwrap_or(path).display().to_string()
    }
}
