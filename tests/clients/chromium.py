"""Starting Chromium, and the scripts that look for faults in a page."""

from contextlib import contextmanager

from tests.support.processes import program

WIDTHS = (390, 800, 1280)

# What a reader would have to scroll sideways for, or could not read.
FAULTS = """() => {
  const faults = [];
  const say = (what, where) => faults.push(`${what}: ${where.className} ${where.textContent.trim().slice(0, 40)}`);
  const width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  const content = document.querySelector("#content");
  const bars = [...content.querySelectorAll(".ak-bar")].map((bar) => bar.getBoundingClientRect());
  if (bars.some((bar) => bar.width < 40)) faults.push("a bar has no room");
  for (const box of content.querySelectorAll(".results, .form-row, td, th")) {
    if (box.scrollWidth > box.clientWidth + 1) say("cut off", box);
  }
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const buttons = [...content.querySelectorAll(".object-tools a")].map((button) => button.getBoundingClientRect());
  const texts = document.createTreeWalker(content, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const parent = texts.currentNode.parentElement;
    if (!texts.currentNode.data.trim() || !parent.checkVisibility()) continue;
    const range = new Range();
    range.selectNode(texts.currentNode);
    const isCost = /^[$][0-9.,]+$/.test(texts.currentNode.data.trim());
    if (isCost && range.getClientRects().length > 1) say("split over two lines", parent);
    for (const line of range.getClientRects()) {
      if (line.right > width + 1) say("off the screen", parent);
      if (bars.some((bar) => meet(bar, line))) say("under a bar", parent);
      if (parent.matches("h1, h2") && buttons.some((button) => meet(button, line))) say("under a button", parent);
    }
  }
  return [...new Set(faults)];
}"""

# The least contrast between any of agentkit's own texts and what is behind it, as WCAG reckons it.
LEAST_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => (value <= 10 ? value / 3294 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([red, green, blue]) => 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05;
  const behind = (element) => {
    const colour = channels(getComputedStyle(element).backgroundColor);
    return colour[3] === 0 ? behind(element.parentElement) : colour;
  };
  const own = document.querySelectorAll(".ak-status, .ak-note, .ak-text, .ak-pre, .ak-notice, .ak-handover, .ak-hint");
  return Math.min(21, ...[...own].map((element) => {
    const ratio = light(channels(getComputedStyle(element).color)) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""

NOTE_VIOLATIONS = "addEventListener('securitypolicyviolation', (event) => { throw Error(event.violatedDirective) })"


@contextmanager
def chromium(**options):
    from playwright.sync_api import sync_playwright  # here, so that the tests can be collected without it

    with sync_playwright() as playwright:
        path = program("chromium", "chromium-browser", "google-chrome")
        browser = playwright.chromium.launch(executable_path=path, **options)
        yield browser
        browser.close()
