//! The ways out of the gateway. Every delivery goes through [`Transport`], whatever it carries.

mod file;

use std::io::Read;

pub use file::Folder;

use crate::eagleml::value;
use crate::queue::Fault;

/// One destination that files can be put into. Calls block.
pub trait Transport: Send {
    /// Stores all of `content` under a name that nobody reads yet. Success means that the other side has it for good.
    fn upload(&mut self, temporary: &str, content: &mut dyn Read) -> Result<(), Fault>;

    /// Gives an upload its final name, in one step.
    fn publish(&mut self, temporary: &str, name: &str, if_exists: IfExists) -> Result<Published, Fault>;

    /// Removes an upload that will not be published.
    fn discard(&mut self, temporary: &str);

    /// Where a file of this name is, for people to read.
    fn location(&self, name: &str) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Keep,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    Done,
    NameTaken,
    /// After a crash, this means that an earlier attempt has published it.
    UploadGone,
}

/// Uploads under a fresh name, because some servers append to a file that is opened again.
pub fn upload(transport: &mut dyn Transport, content: &mut dyn Read) -> Result<String, Fault> {
    let temporary = format!(".eaglegate-{}.tmp", value::token());
    transport.upload(&temporary, content).inspect_err(|_| transport.discard(&temporary))?;
    Ok(temporary)
}
