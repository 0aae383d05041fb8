//! Business days and patterns of names, against plain models.

use chrono::{Datelike, Days, NaiveDate, NaiveTime};
use eaglegate::platform::calendar::placeholders::{NamePattern, fill};
use eaglegate::platform::calendar::{BusinessDay, Calendars, DateRule, Shift};
use eaglegate::platform::definitions::Problems;
use eaglegate::platform::home::Home;
use proptest::prelude::*;

use crate::trees::seeded;

fn day(number: u64) -> NaiveDate {
    NaiveDate::from_ymd_opt(2026, 1, 1).unwrap() + Days::new(number)
}

fn calendars(text: &str) -> Calendars {
    let (folder, mut problems) = (tempfile::tempdir().unwrap(), Problems::default());
    std::fs::create_dir(folder.path().join("calendars")).unwrap();
    std::fs::write(folder.path().join("calendars/default.toml"), text).unwrap();
    let calendars = Calendars::load(&Home::at(Some(folder.path().into())).unwrap(), &mut problems);
    assert_eq!(problems.0, [""; 0]);
    calendars
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_day_is_run_again_with_the_dates_that_it_had(
        holidays in prop::collection::vec(30..90_u64, 0..25), start in 50..70_u64, back in 0..4_usize, further in 0..4_usize,
    ) {
        let listed: Vec<String> = holidays.iter().map(|number| day(*number).to_string()).collect();
        let calendar = calendars(&format!("weekend = ['fri', 'Saturday']\nholidays = [{}]", listed.join(", "))).default;
        let is_open = |number: &u64| !holidays.contains(number) && !(5..=6).contains(&day(*number).weekday().number_from_monday());
        let earlier: Vec<NaiveDate> = [start].into_iter().chain((0..start).rev().filter(is_open)).map(day).collect();
        let rule = DateRule { shift: Shift::parse(&format!("T-{back}")), ..DateRule::default() };
        let on = |number| {
            BusinessDay::new(day(number).and_time(NaiveTime::MIN).and_utc(), chrono_tz::UTC, calendar.clone()).under(&rule)
        };
        let (first, filter) = (on(start), format!("t - {}", back + further));
        prop_assert_eq!(first.date(), earlier[back]);
        prop_assert_eq!(first.relative("today"), Some(day(start)));
        prop_assert_eq!(first.relative(&filter), Some(earlier[back + further]));
        prop_assert_eq!(on(200).for_date(first.date()).relative(&filter), first.relative(&filter));
    }

    #[test]
    fn a_pattern_matches_what_its_regular_expression_matches(template in "[abB.*]{0,6}", name in "[aAb.]{0,8}") {
        let model = regex::Regex::new(&format!("(?i)^{}$", regex::escape(&template).replace(r"\*", ".*"))).unwrap();
        prop_assert_eq!(NamePattern::filled(&template, day(0), |_| None).matches(&name), model.is_match(&name));
    }

    #[test]
    fn the_date_is_found_in_a_name(number in 0..9_000_u64, format in "|:%Y-%m-%d|:%d%m%Y|:%d%b%y", rest in "[a-zé_]{0,5}") {
        let template = format!("*_{{businessDate{format}}}*");
        let name = fill(&template.replace('*', &rest), day(number), |_| None);
        prop_assert_eq!(NamePattern::fitting_date(&template, &name, day(9_999)), Some(day(number)));
    }

    #[test]
    fn a_value_stays_text(value in r"(\{businessDate\}|\{desk\}|[*a$1{}])*") {
        let desk = |_: &str| Some(value.clone());
        prop_assert_eq!(fill("<{desk}>{businessDate}", day(0), desk), format!("<{value}>20260101"));
        let pattern = NamePattern::filled("x{desk}", day(0), desk);
        let [same, other] = [value.clone(), value.replace('*', "b")].map(|value| pattern.matches(&format!("x{value}")));
        prop_assert!(same && other != value.contains('*'));
    }
}
