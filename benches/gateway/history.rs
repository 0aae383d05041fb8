//! What operators and pollers ask for, after 5,000 finished tasks and after 5 million, and intake beside a console.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use eaglegate::app::local::Address;
use eaglegate::platform::home::Home;

use crate::rig::Rig;
use crate::{data, http, median, report, time};

const LOADS: u64 = 30_000;
const PAGES: [(&str, &str); 10] = [
    ("overview", "/console/overview"),
    ("overview of 7 days", "/console/overview?period=7d"),
    ("tasks", "/console/tasks"),
    ("tasks that failed, 100 in all", "/console/tasks?status=failed"),
    ("tasks of a stream that has 100", "/console/tasks?stream=eagle_ml-2-0_default_cm_ndfa"),
    ("tasks by an id's beginning that 100 have", "/console/tasks?id=POSITIONS"),
    ("tasks until three days ago", "/console/tasks?until=3d"),
    ("one task", "/console/tasks/L000002501"),
    ("metrics", "/metrics"),
    ("status poll", "/eagle/v2/tasks/L000002501"),
];

pub fn run() {
    let few = costs(&with_history(5_000));
    let rig = with_history(5_000_000);
    let names = PAGES.map(|(name, _)| name).into_iter().chain(["the command tasks"]);
    for (name, (few, many)) in names.zip(few.into_iter().zip(costs(&rig))) {
        report(&format!("{name}, at 5,000 and 5 million"), format!("{few:.2} ms, {many:.2} ms"));
    }
    let (mut alone, mut watched) = (Vec::new(), Vec::new());
    for round in 0..5 {
        // In turns, so that neither always has the fresher database.
        for is_watched in [round % 2 == 0, round % 2 == 1] {
            let rate = intake(&rig, (alone.len() + watched.len()) as u64, is_watched);
            if is_watched { &mut watched } else { &mut alone }.push(rate);
        }
    }
    report("small loads after 5 million, no console", format!("{:.0}/s", median(alone)));
    report("with the overview and the tasks open", format!("{:.0}/s", median(watched)));
}

fn with_history(tasks: u32) -> Rig {
    let rig = Rig::start();
    rig.sql(&include_str!("history.sql").replace(":tasks", &tasks.to_string()));
    while rig.sql("SELECT reached < (SELECT max(finished_at) FROM tasks) FROM walks WHERE name = 'tally'") == "t" {
        std::thread::sleep(Duration::from_millis(200));
    }
    rig.settle();
    rig
}

fn admin_address(rig: &Rig) -> SocketAddr {
    let local = Address::find(&Home::at(Some(rig.path(""))).unwrap()).unwrap();
    local.admin_url.trim_start_matches("http://").parse().unwrap()
}

/// In milliseconds: for each of the pages, and then for the command.
fn costs(rig: &Rig) -> Vec<f64> {
    let address = admin_address(rig);
    let page = |(_, path): (&str, &str)| {
        let requests = vec![http::get(path); 20];
        let check = http::expect(if path.contains("tasks?") { "Older" } else { "200 OK" });
        median((0..5).map(|_| 50.0 * time(|| http::send_all(address, 1, &requests, &check))).collect())
    };
    let command = || median((0..21).map(|_| 1_000.0 * time(|| rig.command(&["tasks"]))).collect());
    PAGES.into_iter().map(page).chain(std::iter::once_with(command)).collect()
}

/// Loads a second.
fn intake(rig: &Rig, round: u64, is_watched: bool) -> f64 {
    let request = |index: u64| {
        let content = BASE64_STANDARD.encode(format!("<EagleML>{}</EagleML>", data::security(index, 0)));
        data::load_request(&format!("N{}", data::cusip(index)), &[("WorkflowData", "load.xml"), ("Data", &content)])
    };
    let (first, last) = (round * LOADS, (round + 1) * LOADS - 1);
    let requests: Vec<_> = (first..last).map(|index| http::post("RunTaskRequest", &request(index))).collect();
    let (address, is_open) = (admin_address(rig), AtomicBool::new(is_watched));
    std::thread::scope(|scope| {
        // Each of the two pages asks every two seconds, as the console's script does.
        scope.spawn(|| {
            for path in ["/console/overview", "/console/tasks"].iter().cycle().take_while(|_| is_open.load(Relaxed)) {
                let seconds = time(|| http::send_all(address, 1, &[http::get(path)], http::expect("200 OK")));
                std::thread::sleep(Duration::from_secs_f64((1.0 - seconds).max(0.0)));
            }
        });
        let seconds = time(|| {
            http::send_all(rig.address, 64, &requests, http::expect("isNegative>false<"));
            rig.run(&request(last));
        });
        is_open.store(false, Relaxed);
        LOADS as f64 / seconds
    })
}
