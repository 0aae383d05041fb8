//! The manual, followed as it is written. `backup.md` has its own tests, in `strain/backup.rs`.

mod desk;
mod page;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::partners::{Gpg, MAKE_CERTIFICATE, Partner, shell, this_user};
use crate::support::*;
use desk::Desk;
use page::Page;

/// A test for each page whose commands need nothing but a gateway.
macro_rules! followed {
    ($($test:ident: $page:literal,)+) => {
        const FOLLOWED: &[&str] = &[$($page),+];
        $(#[test]
        fn $test() {
            Desk::new().follow($page);
        })+
    };
}

followed! {
    the_readme: "README.md",
    a_first_load: "docs/first-load.md",
    the_protocol: "docs/protocol.md",
    tables_and_mappings: "docs/mappings.md",
    extracts: "docs/extracts.md",
    versions_and_undo: "docs/versions.md",
    a_hub_and_a_spoke: "docs/i2i.md",
    the_producer: "docs/producer.md",
    workflows: "docs/workflows.md",
    schedules: "docs/schedules.md",
    commands: "docs/commands.md",
    operations: "docs/operations.md",
    the_console: "docs/console.md",
}

#[test]
fn an_encrypted_file_reaches_a_partner() {
    let (mut desk, sshd, gpg) = (Desk::new(), Partner::sshd(), Gpg::new());
    fs::copy(gpg.path("acme.asc"), desk.path("acme.asc")).unwrap();
    fs::copy(sshd.path("id"), desk.path("acme_key")).unwrap();
    desk.read_as("sftp.acme.example", "127.0.0.1");
    desk.read_as("2222", sshd.port);
    desk.read_as("SHA256:from-the-partner", sshd.fingerprint("host_ed25519"));
    desk.read_as("our-account", this_user());
    desk.follow("docs/distribution.md");
    let [name] = sshd.names("incoming").try_into().unwrap();
    let opened = gpg.open(&name, &sshd.read(&format!("files/incoming/{name}")).unwrap());
    assert_has(&String::from_utf8(opened).unwrap(), "F001,000123AB4,CUSIP,250000.00");
}

#[test]
fn alerts_reach_a_chat_hook() {
    let (mut desk, chat) = (Desk::new(), Partner::chat_hook());
    desk.read_as("https://chat.example", format!("http://{}", chat.address()));
    desk.follow("docs/alerts.md");
    assert_has(&chat.await_received(2)[1].to_string(), "A record names a security that is not known");
}

#[test]
fn a_custodians_encrypted_table_becomes_positions() {
    let (mut desk, sshd, gpg) = (Desk::new(), Partner::sshd(), Gpg::new());
    let (sample, out) = (desk.path("examples/holdings_20260325.csv"), sshd.path("files/out"));
    gpg.run(&format!(
        "echo s2k-count 65536 > gpg-agent.conf; gpgconf --reload gpg-agent
         P='gpg --batch -q --pinentry-mode loopback --passphrase sesame'
         $P --quick-gen-key 'Fund <ops@fund.example>' future-default default never
         $G --quick-gen-key 'Custodian <files@custodian.example>' future-default default never
         $P --export-secret-keys --armor Fund > fund.asc; $G --export --armor Custodian > custodian.asc
         mkdir {out:?}; $G --encrypt -r Fund --sign -u Custodian -o {out:?}/holdings_20260325.csv.gpg {sample:?}"
    ));
    ["fund.asc", "custodian.asc"].iter().for_each(|key| _ = fs::copy(gpg.path(key), desk.path(key)).unwrap());
    fs::copy(sshd.path("id"), desk.path("custodian_key")).unwrap();
    desk.read_as("sftp.custodian.example", "127.0.0.1");
    desk.read_as("2222", sshd.port);
    desk.read_as("SHA256:from-the-partner", sshd.fingerprint("host_ed25519"));
    desk.read_as("our-account", this_user());
    desk.read_as("$PASSPHRASE", "sesame");
    desk.follow("docs/collecting.md");
}

#[test]
fn a_whole_night() {
    let (mut desk, sshd, gpg, chat) = (Desk::new(), Partner::sshd(), Gpg::with_our_key(), Partner::chat_hook());
    for (from, to) in [
        (gpg.path("acme.asc").into(), "acme.asc"),
        (gpg.path("fund.asc").into(), "fund.asc"),
        (sshd.path("id"), "acme_key"),
    ] {
        fs::copy::<PathBuf, _>(from, desk.path(to)).unwrap();
    }
    let out = sshd.path("files/out");
    fs::create_dir(&out).unwrap();
    for day in ["05", "06"] {
        let table = format!("Fund,CUSIP,As of,Quantity\nF001,000123AB4,2026-03-{day},7{day}\n");
        fs::write(out.join(format!("holdings_202603{day}.csv.gpg")), gpg.seal("--encrypt -r Fund", table)).unwrap();
    }
    let python = std::path::absolute("target/python/bin/python").unwrap();
    let workbook = "import datetime, openpyxl; book = openpyxl.Workbook(); book.active.append(['CUSIP', 'Date', 'Price']); \
                    book.active.append(['000123AB4', datetime.date(2026, 3, 5), 101.25]); book.save('prices_20260305.xlsx')";
    shell(&out, &format!("{} -c \"{workbook}\"", python.display()));
    desk.read_as("sftp.acme.example", "127.0.0.1");
    desk.read_as("2222", sshd.port);
    desk.read_as("SHA256:from-the-partner", sshd.fingerprint("host_ed25519"));
    desk.read_as("our-account", this_user());
    desk.read_as("https://chat.example", format!("http://{}", chat.address()));
    // The test may run just before six.
    desk.read_as("06:00", "1h");
    desk.follow("docs/night.md");

    let [name] = sshd.names("incoming").try_into().unwrap();
    assert_eq!(name, "positions_2026-03-05.csv.gpg");
    let opened = String::from_utf8(gpg.open(&name, &sshd.read(&format!("files/incoming/{name}")).unwrap())).unwrap();
    assert!(opened.contains("705") && opened.lines().count() == 2, "{opened}");
    let [alert] = chat.await_received(1).try_into().unwrap();
    assert_has(&alert.to_string(), "prices_20260306*");
    // The failed run gives no cause of its own beside that of its step.
    assert!(!desk.run("eaglegate alerts list").contains("has failed"));
}

#[test]
fn the_clients_fail_with_the_reason_of_a_failed_load_or_a_wrong_password() {
    let desk = Desk::new();
    for client in ["examples/clients/load.sh", "python3 examples/clients/load.py", "java examples/clients/Load.java"] {
        let output = desk.run(&format!(
            "cp examples/early-position.xml 'a & b.xml'; export EAGLEGATE_USER=admin
             EAGLEGATE_PASSWORD=${{ADMIN#admin:}} {client} 'a & b.xml'    # exits with 1
             EAGLEGATE_PASSWORD=wrong {client} 'a & b.xml'                # exits with 1"
        ));
        assert_has(&output, "No security has the id");
        assert_has(&output, "wrong user name or password");
    }
}

#[test]
fn the_configuration_that_the_manual_shows_passes_the_check() {
    let pages = Page::all();
    let shown = pages.iter().flat_map(Page::configuration).map(|(name, text)| (name.to_owned(), text.to_owned()));
    let streams = files("examples/i2i/streams".as_ref())
        .into_iter()
        .map(|path| (format!("streams/{}", path.file_name().unwrap().display()), fs::read_to_string(path).unwrap()));
    let all: Vec<_> = shown.chain(streams).collect();
    assert!(all.len() > 10);
    let keys = Home::new();
    shell(&keys.path(""), MAKE_CERTIFICATE);
    for (name, text) in all {
        let home = Home::new()
            .with("config/gateway.pem", fs::read(keys.path("cert.pem")).unwrap())
            .with("config/gateway.key", fs::read(keys.path("key.pem")).unwrap());
        for credential in ["partners/acme", "mail/gateway", "i2i/ftp", "i2i/broker"] {
            assert!(home.run_with_input(&["credentials", "set", credential], r#"{"user_id": "u", "password": "p"}"#).0);
        }
        assert_has(&home.with(&name, text).must(&["check"]), "No problems");
    }
}

#[test]
fn no_page_and_no_example_is_left_out() {
    let followed =
        [FOLLOWED, &["docs/distribution.md", "docs/alerts.md", "docs/collecting.md", "docs/night.md"]].concat();
    // These install, measure or restore, and have scripts or tests of their own.
    let others = ["docs/install.md", "docs/performance.md", "docs/backup.md"];
    let mut commands = String::new();
    for page in Page::all().iter().filter(|page| !others.contains(&page.name.as_str())) {
        let steps = page.steps();
        assert!(steps.is_empty() || followed.contains(&page.name.as_str()), "no test follows {}", page.name);
        commands.extend(steps.iter().map(|step| step.commands));
    }
    let used: Vec<&str> = commands.split([' ', '\n', '@']).chain(["examples/i2i/streams"]).collect();
    for example in files("examples".as_ref()) {
        let is_used = used.iter().any(|word| word.starts_with("examples/") && example.starts_with(word));
        assert!(is_used, "no command of the manual uses {}", example.display());
    }
}

#[test]
fn every_link_resolves() {
    let mut broken = Vec::new();
    let pages = Page::all();
    let links: Vec<_> = pages.iter().flat_map(|page| page.links().map(move |link| (page, link))).collect();
    assert!(links.len() > 50);
    for (page, link) in links {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let own = Path::new(&page.name);
        let target = if file.is_empty() { own.into() } else { own.with_file_name(file) };
        if !target.exists() || !anchor.is_empty() && !Page::read(&target).has_anchor(anchor) {
            broken.push(format!("{}: {link}", page.name));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// All the files under a folder.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}
