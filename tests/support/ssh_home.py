"""OpenSSH takes the home directory from the user database, and ignores $HOME."""


def build_home_prefix(home, passwd_file):
    """Return an argv prefix that gives user 0 the directory `home`. Write `passwd_file` for it."""
    passwd_file.write_text(f"root:x:0:0::{home}:/bin/sh\n")
    script = 'mount --bind "$0" /etc/passwd && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, str(passwd_file), "env", f"HOME={home}"]
