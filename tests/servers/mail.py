"""An SMTP server that takes mail only over TLS from the user "gateway" with the password "sesame".

Arguments: port, and "starttls", "implicit" or "plain". A plain server offers no TLS and needs no sign-in. It stores
each mail in files/ as JSON, as Python's email package reads it. It has no mailbox for "nobody", and one for "busy"
only at the second attempt.
"""

import base64
import email.policy
import json
import os
import ssl
import sys
import threading
import time

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class Handler:
    was_busy = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such mailbox"
        if address.startswith("busy@") and not self.was_busy:
            self.was_busy = True
            return "451 try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        read = {
            "recipients": envelope.rcpt_tos,
            "headers": {name: str(value) for name, value in mail.items()},
            "text": mail.get_body().get_content(),
            "files": {part.get_filename(): base64.b64encode(part.get_content()).decode()
                      for part in mail.iter_attachments()},
        }
        with open("mail.part", "w") as file:
            json.dump(read, file)
        os.rename("mail.part", f"files/{time.time_ns()}.json")
        return "250 OK"


def sign_in(server, session, envelope, mechanism, login):
    print("a sign-in was tried", flush=True)
    return AuthResult(success=tuple(login) == (b"gateway", b"sesame"), handled=False)


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
options = {
    "starttls": dict(tls_context=context, require_starttls=True, authenticator=sign_in, auth_required=True),
    "implicit": dict(ssl_context=context, auth_require_tls=False, authenticator=sign_in, auth_required=True),
    "plain": {},
}[sys.argv[2]]
Controller(Handler(), hostname="127.0.0.1", port=int(sys.argv[1]), ready_timeout=60, **options).start()
threading.Event().wait()
