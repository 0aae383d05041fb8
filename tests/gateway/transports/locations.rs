//! A `location` as people type it reaches the folder that they mean, or is refused.

use super::*;

#[test]
fn home_folders_and_backslashes_lead_where_they_do_in_a_client() {
    let (sshd, ftp, gateway) = (Partner::sshd(), Partner::vsftpd(false, ""), Home::impatient(1).start());
    gateway.home.trust(&sshd);
    for (server, sink) in
        [(&sshd, gateway.home.sftp_sink(&sshd)), (&ftp, with_cfg(&ftp_sink(&ftp), json!({"tls": false})))]
    {
        for (name, location) in
            [("1", "~/in/day"), ("2", "in\\day\\"), ("3", "./in//day/"), ("4", "/~/in/day"), ("5", "~")]
        {
            gateway.deliver(&with_cfg(&sink, json!({ "location": location })), name, b"x").expect("SUCCESS");
        }
        assert_eq!([server.names(""), server.names("in/day")].concat(), ["5", "in", "1", "2", "3", "4"]);
    }
    std::fs::create_dir(sshd.path("files/$IN")).unwrap();
    let literal = with_cfg(&gateway.home.sftp_sink(&sshd), json!({"location": "$IN", "make_dir": false}));
    gateway.deliver(&literal, "x", b"x").expect("SUCCESS");
    assert_eq!(sshd.names("$IN"), ["x"]);
}

#[test]
fn what_would_make_a_strangely_named_folder_is_refused() {
    let (home, place) = (Home::new(), json!({"host": "127.0.0.1", "port": 1}));
    let login = json!({"user_id": "a", "password": "b"});
    let sinks = [
        json!({"sink": "sftp", "type": "SFTP", "credentials": login, "cfg": place}),
        json!({"sink": "ftp", "type": "FTP", "cfg": place}),
        json!({"sink": "file", "type": "FILE", "cfg": {}}),
        json!({"sink": "s3", "type": "S3", "credentials": login, "cfg": {"endpoint": "http://127.0.0.1:1", "bucket": "b"}}),
    ];
    for (location, problem) in [
        ("sftp://host/in", "is a URL"),
        ("s3://other/in", "is a URL"),
        ("us@host:in", "names a host"),
        ("\\\\host\\share", "names a host"),
        ("C:\\in", "begins with a drive"),
        ("~them/in", "home folder"),
        ("\"my files\"", "is quoted"),
        ("my\\ files", "is quoted"),
        ("$HOME/in", "holds a variable"),
        ("%USERPROFILE%\\in", "holds a variable"),
        ("in/{date}", "holds a variable"),
    ] {
        home.profile("all", &sinks.each_ref().map(|sink| with_cfg(sink, json!({ "location": location }))));
        let problems = home.run(&["check"]).1;
        assert_eq!(problems.matches(problem).count(), sinks.len(), "{problems}");
    }
}
