"""Programs that put themselves under a seccomp filter. Each also proves that its filter was on."""

import os
import pwd
import random
import re
import subprocess
from pathlib import Path

from trial import GLIBC, Trial, digest, free_port, require, wait_until

# What the library may say in them, apart from which it must be silent.
EXPECTED_WARNINGS = re.compile(
    rb"oakum: (a seccomp filter|this program has an allocator of its own|the quarantine is full)"
)
SESSIONS = 5
# mov al, 'k'; out 0xe9, al; hlt; jmp back to hlt
BOOT_SECTOR = bytes.fromhex("b06be6e9f4ebfd").ljust(510, b"\0") + b"\x55\xaa"
PAGE = """<body><script>
const squares = Array.from({length: 200000}, (_, n) => String(n * n));
document.body.textContent = "digits: " + squares.join("").length;
</script>"""


def require_library(trial: Trial, marker: str) -> None:
    require(trial.mode == GLIBC or trial.has_marker(marker), f"the library left no {marker!r}")


def sshd(trial: Trial) -> object:
    """Each session's key exchange runs in a child under a filter that kills at nearly any call."""
    port = free_port()
    work = trial.directory
    user = pwd.getpwuid(os.geteuid()).pw_name
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # which that child then takes for its root
    for key in ("host", "client"):
        keygen = ("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        trial.run(*keygen, preload=False)
    (work / "sshd.conf").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {work}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {work}/client.pub\nSubsystem sftp internal-sftp\nLogLevel DEBUG3\n"
    )
    server = trial.start("/usr/sbin/sshd", "-D", "-e", "-f", work / "sshd.conf")
    trial.wait_for_log("Server listening")
    sent = random.Random(1).randbytes(4 << 20)
    (work / "sent").write_bytes(sent)
    (work / "batch").write_text(f"put sent {work}/stored\nget {work}/stored received\n")
    for _ in range(SESSIONS):
        trial.run(
            *("sftp", "-q", "-F", "none", "-b", "batch", "-i", "client", "-P", port),
            *("-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", f"{user}@127.0.0.1"),
        )
        require((work / "received").read_bytes() == sent, "the file is damaged")
        (work / "received").unlink()
    server.terminate()
    trial.finish(server)
    trial.wait_for_log("attaching seccomp filter", times=SESSIONS)
    require_library(trial, "loaded")
    return digest(sent)


def chromium(trial: Trial) -> object:
    """It has its own malloc, but its namespaces, forks and filters pass through the library."""

    def render(address: str) -> str:
        return trial.run(
            *("/usr/lib/chromium/chromium", "--headless", "--disable-gpu", "--no-first-run"),
            *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
            *("--allow-chrome-scheme-url", "--user-data-dir=profile", "--dump-dom", address),
            unprivileged=True,
        ).decode()

    require("You are adequately sandboxed" in render("chrome://sandbox"), "its sandbox is off")
    (trial.directory / "page.html").write_text(PAGE)
    page = render(f"file://{trial.directory}/page.html")
    require("digits: 2" in page, f"the script did not run: {page}")
    require_library(trial, "stood-aside")
    return page


def qemu(trial: Trial) -> object:
    """A guest boots. The filter allows the library's threads, so the heap is watched under it."""
    (trial.directory / "disk").write_bytes(BOOT_SECTOR)
    console = trial.directory / "console"
    console.touch()
    machine = trial.start(
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-m", "32", "-sandbox"),
        "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
        *("-drive", "file=disk,format=raw", "-debugcon", f"file:{console}", "-monitor", "stdio"),
        stdout=subprocess.PIPE,
    )
    wait_until(lambda: console.read_bytes() or machine.poll() is not None, "the guest has booted")
    for status in Path(f"/proc/{machine.pid}/task").glob("*/status"):
        require("Seccomp:\t2" in status.read_text(), f"{status} shows no filter")
    if trial.mode != GLIBC:  # nothing spills, because some of its modules make inline calls
        wait_until(lambda: trial.evidence().samples > 0, "the heap is sampled")
    trial.finish(machine, b"info qtree\nquit\n")
    require_library(trial, "loaded")
    return console.read_bytes()


PROGRAMS = {"sshd": sshd, "chromium": chromium, "qemu": qemu}
