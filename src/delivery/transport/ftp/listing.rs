//! Lists the files on an FTP server with their sizes and times.

use std::time::Duration;

use suppaftp::list::{File, ListParser, ParseResult};

use super::replies::{listed_lines, presence};
use super::session::Ftp;
use crate::delivery::transport::{Listing, Presence, Source, Stamp};
use crate::queue::Fault;

impl Source for Ftp {
    /// MLSD gives exact times. Many servers have only LIST, whose times are in minutes.
    fn list_files(&mut self) -> Result<Listing, Fault> {
        let has_mlsd = self.stream.feat().is_ok_and(|all| all.keys().any(|name| name.eq_ignore_ascii_case("MLST")));
        let lines = listed_lines(self.with_data_channel(|ftp| if has_mlsd { ftp.mlsd(None) } else { ftp.list(None) }))?;
        let parse = |line: &str| -> ParseResult<File> {
            match has_mlsd {
                true => ListParser::parse_mlsd(line),
                false => ListParser::parse_posix(line).or_else(|_| ListParser::parse_dos(line)),
            }
        };
        let mut files = Vec::with_capacity(lines.len());
        for line in &lines {
            match parse(line) {
                Ok(file) if file.is_file() => {
                    files.push((file.name().into(), Stamp::new(file.size() as u64, file.modified())))
                }
                Ok(_) => {}
                // These are the sum that `ls` prints first, and a link.
                Err(_) if line.starts_with("total ") || line.to_ascii_lowercase().contains("type=os.") => {}
                Err(_) => return Err(Fault::Permanent(format!("a line of the listing cannot be read: {line:.200}"))),
            }
        }
        Ok(Listing { files, resolution: Duration::from_secs(if has_mlsd { 1 } else { 60 }), appear_whole: false })
    }

    fn version(&mut self, name: &str) -> Result<Option<String>, Fault> {
        let (size, modified) = (self.stream.size(name), self.stream.mdtm(name));
        let version = format!("{:?} {:?}", size.as_ref().ok(), modified.as_ref().ok());
        let answers = [presence(size)?, presence(modified).unwrap_or(Presence::Unknown)];
        Ok((answers.contains(&Presence::Present) || !answers.contains(&Presence::Absent)).then_some(version))
    }

    fn make_folder(&mut self, name: &str) {
        _ = self.stream.mkdir(name);
    }
}
