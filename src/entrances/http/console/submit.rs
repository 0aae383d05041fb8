//! The page for sending a message or a file. The script posts either to `/eagle/v2/tasks`.

use actix_web::HttpResponse;
use maud::html;

use super::AdminRequest;
use crate::platform::users::Role;

pub(super) async fn page(request: AdminRequest) -> HttpResponse {
    let forms = html! {
        h1 { "Submit" }
        div.pair {
            form #file.card.send {
                h2 { "A file" }
                p.quiet { "A control message, or a file to load: EagleML, CSV, Excel, JSON, or a zip or gzip of those." }
                input type="file" name="file" required aria-label="File";
                button.primary { "Send the file" }
                progress hidden {}
            }
            form #message.card.send {
                h2 { "A message" }
                p.quiet { "EagleML, with or without a SOAP envelope. {GUID} in an id becomes a fresh token." }
                textarea name="message" rows="16" required spellcheck="false"
                    aria-label="Message" placeholder="<EagleML …>" {}
                button.primary { "Send the message" }
                progress hidden {}
            }
        }
    };
    request.page("Submit", request.require(Role::Load, "submitting").map(|()| forms))
}
