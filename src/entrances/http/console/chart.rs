//! A bar chart in SVG. Each bar links to the list of its tasks.

use chrono::TimeDelta;
use maud::{Markup, html};

use super::AdminRequest;
use super::parts::{number, tasks_page};
use crate::formats::eagleml::value::timestamp;
use crate::operations::history::{Bucket, Period, StatusFilter};

pub struct Chart<'a> {
    pub title: &'a str,
    /// The filter of the task list, and the class that colours the bars.
    pub status: StatusFilter,
    pub count: fn(&Bucket) -> i64,
}

impl Chart<'_> {
    pub fn draw(&self, request: &AdminRequest, period: Period, buckets: &[Bucket]) -> Markup {
        let counts = || buckets.iter().map(self.count);
        let (top, width) = (round_up(counts().max().unwrap_or(0)), TimeDelta::seconds(period.bucket_seconds.into()));
        let format = if width > TimeDelta::hours(1) { "%a %H:%M" } else { "%H:%M" };
        let label = |bucket: &Bucket| bucket.start.with_timezone(&request.zone()).format(format).to_string();
        let bars = buckets.iter().zip(counts()).enumerate().filter(|(_, (_, count))| *count > 0);
        let marks = buckets.iter().step_by(buckets.len().div_ceil(4).max(1));
        html! {
            figure class={ "card chart " (self.status.as_str()) } {
                figcaption { (self.title) strong { (number(counts().sum::<i64>())) } }
                div.plot {
                    div.scale { span { (number(top)) } span { (number(top / 2)) } span { "0" } }
                    svg viewBox={ "0 0 " (buckets.len()) " 100" } preserveAspectRatio="none"
                        role="img" aria-label=(self.title) {
                        @for y in [0, 50, 100] { line x1="0" x2=(buckets.len()) y1=(y) y2=(y) {} }
                        @for (x, (bucket, count)) in bars {
                            @let height = (100 * count / top).max(2);
                            @let (since, until) = (timestamp(bucket.start), timestamp(bucket.start + width));
                            @let filters = [("status", self.status.as_str()), ("since", &since), ("until", &until)];
                            a href=(tasks_page(&filters)) tabindex="-1" {
                                title { (label(bucket)) ": " (number(count)) }
                                rect.column x=(x) width="1" height="100" {}
                                rect x={ (x) ".12" } width="0.76" y=(100 - height) height=(height) {}
                            }
                        }
                    }
                    div.axis { @for bucket in marks { span { (label(bucket)) } } }
                }
            }
        }
    }
}

/// Returns the top of the scale, which is a round number whose half is a whole number too.
fn round_up(count: i64) -> i64 {
    let mut round = (0..18).flat_map(|power| [2, 4, 6, 10].map(|digit| digit * 10_i64.pow(power)));
    round.find(|top| *top >= count).unwrap_or(count)
}
