"""An SFTP server with the habits that OpenSSH lacks. Arguments: port, host key, root folder.

The user name chooses the habit, and the password is "sesame". Each sign-in and upload is logged to `log`.
"""

import os
import socket
import sys
import threading

import paramiko

port, host_key, root = int(sys.argv[1]), paramiko.Ed25519Key(filename=sys.argv[2]), sys.argv[3]
os.chdir(root)

STEPS = {
    "interactive": ("keyboard-interactive",),
    "lists-password": ("keyboard-interactive",),
    "two-factor": ("publickey", "password"),
    "password-first": ("password", "publickey"),
}


def log(line):
    with open("log", "a") as file:
        print(line, file=file)


class Door(paramiko.ServerInterface):
    user, passed = "", ()

    def steps(self, user):
        return STEPS.get(user, ("password",))[len(self.passed):]

    def take(self, user, method, is_right=True):
        if not is_right or self.steps(user)[0] != method:
            return paramiko.AUTH_FAILED
        self.user, self.passed = user, (*self.passed, method)
        return paramiko.AUTH_PARTIALLY_SUCCESSFUL if self.steps(user) else paramiko.AUTH_SUCCESSFUL

    def get_allowed_auths(self, user):
        return "password,keyboard-interactive" if user == "lists-password" else self.steps(user)[0]

    def check_auth_publickey(self, user, _key):
        # paramiko asks once for the offer of a key, and again for its signature.
        if self.passed[-1:] == ("publickey",):
            self.passed = self.passed[:-1]
        return self.take(user, "publickey")

    def check_auth_password(self, user, password):
        log(f"sign-in {user}")
        return self.take(user, "password", password == "sesame")

    def check_auth_interactive(self, user, _methods):
        self.user = user
        return paramiko.InteractiveQuery("", "", ("Password: ", False))

    def check_auth_interactive_response(self, answers):
        return self.take(self.user, "keyboard-interactive", answers == ["sesame"])

    def check_channel_request(self, _kind, _id):
        return paramiko.OPEN_SUCCEEDED


class Upload(paramiko.SFTPHandle):
    def __init__(self, habit, path):
        super().__init__()
        self.habit, self.path = habit, path
        self.writefile = open(path, "ab" if habit == "appends" else "wb")

    def write(self, offset, data):
        if self.habit == "silent":
            threading.Event().wait()
        if self.habit == "full" and offset > 0:
            return paramiko.SFTP_FAILURE
        if self.habit == "appends" and offset > 0 and not os.path.exists("dropped"):
            open("dropped", "w").close()
            return paramiko.SFTP_CONNECTION_LOST
        self.writefile.write(data)
        return paramiko.SFTP_OK

    def close(self):
        super().close()
        if self.habit == "full-at-close":
            self.habit = ""
            raise OSError("quota")
        if self.habit == "takes":
            os.rename(self.path, "taken")
        if self.habit == "sweeps" and not os.path.exists("mended"):
            os.remove(self.path)


class Files(paramiko.SFTPServerInterface):
    def __init__(self, door):
        self.habit = door.user

    def open(self, path, flags, _attributes):
        if flags & os.O_EXCL and os.path.exists(path):
            return paramiko.SFTP_FAILURE
        log(f"upload {self.habit}")
        return paramiko.SFTP_PERMISSION_DENIED if self.habit == "read-only" else Upload(self.habit, path)

    def stat(self, path):
        if self.habit in ("takes", "blind", "blind-overwrites"):
            return paramiko.SFTP_PERMISSION_DENIED
        return paramiko.SFTPAttributes.from_stat(os.stat(path)) if os.path.exists(path) else paramiko.SFTP_NO_SUCH_FILE

    def rename(self, old, new):
        if self.habit == "no-rename":
            return paramiko.SFTP_OP_UNSUPPORTED
        if self.habit == "hangs-up" and not os.path.exists("mended"):
            threading.current_thread().sock.get_transport().close()
            return paramiko.SFTP_CONNECTION_LOST
        if not os.path.exists(old):
            return paramiko.SFTP_NO_SUCH_FILE
        if self.habit == "blind" and os.path.exists(new):
            return paramiko.SFTP_FAILURE
        os.replace(old, new)
        if self.habit == "loses-answer":
            os.rename(new, "collected")
            threading.current_thread().sock.get_transport().close()
        return paramiko.SFTP_OK

    def remove(self, path):
        if self.habit == "appends":
            return paramiko.SFTP_PERMISSION_DENIED
        os.remove(path)
        return paramiko.SFTP_OK


with socket.create_server(("127.0.0.1", port)) as listener:
    while True:
        transport = paramiko.Transport(listener.accept()[0])
        transport.add_server_key(host_key)
        transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
        transport.start_server(event=threading.Event(), server=Door())
