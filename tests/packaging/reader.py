"""Following a page of the manual to the letter, as a stranger would.

The paragraph before a block says what to do with it:

- A `python` block follows "Create `file`", "Replace everything in `file`" or "Add this to the end of `file`".
- A `sh` block follows "terminal N". It must end and succeed, unless the paragraph says "leave it running".
- A `text` block is what has been printed since the last one, by the terminal that its paragraph names, or else by the
  one used last. `...` stands for anything. A command that has no `text` block must print nothing.
"""

import os
import re
import signal
import subprocess
from contextlib import suppress

from tests.packaging.stranger import admin_browser, bash
from tests.support.helpers import eventually
from tests.support.ports import free_port
from tests.support.processes import ROOT

# The longest waits, in seconds. Only a run that fails uses them up.
FOR_A_COMMAND = 400
FOR_OUTPUT = 90


class Terminal:
    """One shell for the whole page, so that `cd`, `source` and `export` last as they do for a person."""

    def __init__(self, process, log):
        self.process = process
        self.log = log
        self.status = log.with_suffix(".status")
        self.has_read = 0
        self.glimpses = set()  # the last line, each time that the output was looked at
        self.is_busy = False
        self.type("trap : INT; trap 'outcome=failed' ERR")  # Ctrl-C ends the command, and not the shell

    def type(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def start(self, commands):
        self.finish()
        self.status.write_text("")
        self.is_busy = True
        self.type(f"outcome=succeeded; {{\n{commands}}} </dev/null; echo $outcome >{self.status}")

    def has_ended(self):
        return bool(self.status.read_text())

    def wait(self):
        eventually(self.has_ended, FOR_A_COMMAND)
        self.is_busy = False

    def finish(self):
        if self.is_busy:
            self.wait()
            assert self.status.read_text() == "succeeded\n", self.unread()

    def press_ctrl_c(self):
        assert not self.has_ended(), self.unread()
        os.killpg(self.process.pid, signal.SIGINT)
        self.wait()

    def unread(self):
        return self.log.read_text()[self.has_read :]

    def expect(self, shown):
        pieces = re.split(r"\.\.\.\n?", shown)
        pattern = re.compile(".*?".join(map(re.escape, pieces)), re.DOTALL)
        # A worker goes on logging, and a stream may be ahead of the page, so what is still running may have said more.
        matches = pattern.match if self.is_busy else pattern.fullmatch

        def is_settled():
            has_ended = self.has_ended()
            printed = self.unread()
            self.glimpses.add(printed.rpartition("\n")[2])
            has_gone_wrong = not pieces[0].startswith(printed[: len(pieces[0])])
            return has_ended or has_gone_wrong or matches(printed)

        with suppress(AssertionError):  # the comparison below says more than a timeout does
            eventually(is_settled, FOR_OUTPUT)
        printed = self.unread()
        found = matches(printed)
        assert found, f"The page shows:\n{shown}\nThe terminal printed:\n{printed}"
        self.has_read += found.end()


class Reader:
    """Follows the page from the top, with the same substitutions that it asks a person to make."""

    def __init__(self, folder, environment, stack):
        self.folder = folder
        self.environment = environment | {"PYTHONUNBUFFERED": "1"}  # or a log gets its lines later than a screen
        self.stack = stack
        self.project = folder / "project"
        self.port = free_port()
        self.terminals = {}
        self.terminal = None

    def follow(self, page):
        page = re.sub(r"~/[\w-]+", str(self.project), page).replace("/path/to/agentkit", str(ROOT))
        page = page.replace("runserver 8000", f"runserver {self.port}")
        for prose, language, block in re.findall(r"(?ms)(.*?)^```(\w*)\n(.*?)^```$", page):
            paragraphs = [" ".join(each.split()) for each in prose.strip().split("\n\n")]
            for paragraph in paragraphs:
                if "/admin/" in paragraph:
                    self.use_the_admin(paragraph)
            act = {"python": self.write, "sh": self.run, "text": self.compare}[language]
            act(paragraphs[-1], block)

    def turn_to(self, instruction):
        number = re.findall(r"(?i)terminal (\d)", instruction)[-1]
        if number not in self.terminals:
            log = self.folder / f"terminal-{number}.log"
            process = self.stack.enter_context(bash([], log, self.environment, stdin=subprocess.PIPE))
            self.terminals[number] = Terminal(process, log)
        self.terminal = self.terminals[number]

    def write(self, instruction, code):
        verb, name = re.search(r"(Create|Replace everything in|Add this to the end of) `(.+?)`", instruction).groups()
        path = self.project / name
        assert path.exists() == (verb != "Create"), instruction
        with path.open("a" if verb.startswith("Add") else "w") as file:
            file.write(code)

    def run(self, instruction, commands):
        self.turn_to(instruction)
        self.terminal.finish()
        assert self.terminal.unread() == "", "The page leaves out something that was printed."
        self.terminal.start(commands)
        if "leave it running" not in instruction:
            self.terminal.finish()

    def compare(self, instruction, shown):
        if "terminal" in instruction.lower():
            self.turn_to(instruction)
        if "press Ctrl-C" in instruction:
            self.terminal.press_ctrl_c()
        self.terminal.expect(shown)

    def use_the_admin(self, instruction):
        username, password = re.search(r"log in as `(\w+)` with the password `(\w+)`", instruction).groups()
        link, button = re.findall(r"\*\*(\w+)\*\*", instruction)
        with admin_browser(self.port, username, password) as browser:
            address = address_of(link, browser.get("/admin/").text)
            page = browser.get(address).text
            form = dict(re.findall(r'<input type="hidden" name="(\w+)" value="(\w+)"', page))
            name, value = re.search(rf'<button [^>]*name="(\w+)" value="(\w+)">{button}<', page).groups()
            assert browser.post(address, data=form | {name: value}).is_redirect


def address_of(link, page):
    return re.search(rf'<a href="([^"]+)"[^>]*>{link}</a>', page)[1]
