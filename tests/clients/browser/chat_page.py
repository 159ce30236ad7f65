"""The chat in one tab, as a customer uses it."""

import time

PATIENCE = 45  # seconds, for a loaded machine


class ChatPage:
    def __init__(self, page):
        self.page = page
        self.composer = page.locator("#text")
        self.log = page.get_by_role("log")
        self.notice = page.locator("#notice")
        self.open_calls = page.locator("#open-calls")

    def until_loaded(self):
        self.composer.wait_for()
        self.page.locator("#loading").wait_for(state="hidden")
        return self

    def reload(self):
        self.page.reload()
        return self.until_loaded()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def say(self, text):
        self.composer.fill(text)
        self.composer.press("Enter")

    def attach(self, **contents):
        """`receipt_txt=b"..."` is the file receipt.txt."""
        with self.page.expect_file_chooser() as opened:
            self.press("Attach files")
        files = [{"name": n.replace("_", "."), "mimeType": "text/plain", "buffer": b} for n, b in contents.items()]
        opened.value.set_files(files)

    def sees(self, text, within=None):
        (within or self.log).get_by_text(text).first.wait_for()

    def until(self, read, expected=True):
        """Unlike `eventually`, it lets Playwright run the test's routes meanwhile, and says what it found."""
        deadline = time.monotonic() + PATIENCE
        while (found := read()) != expected:
            assert time.monotonic() < deadline, f"{found!r} never became {expected!r}"
            self.page.wait_for_timeout(20)

    def texts(self, selector):
        return [text.strip().replace("\r\n", "\n") for text in self.page.locator(selector).all_text_contents()]

    def shows(self, *messages):
        """Waits until these are all the messages, and nothing is at work or on its way."""
        unfinished = "#stop:visible, [data-delivery=sending]"
        self.until(lambda: (self.texts(".bubble"), self.page.locator(unfinished).count()), (list(messages), 0))

    def shows_steps(self, *steps):
        self.until(lambda: self.texts("#log .step"), list(steps))
