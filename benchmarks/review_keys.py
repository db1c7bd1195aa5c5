"""The time from a verdict's key to the next patch on the screen, in the real App and Chromium."""

import argparse
import json
import shutil
import statistics
import subprocess
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.harness import NODULE_DATA, SCRATCH, print_table
from benchmarks.review import empty_database
from benchmarks.scored_plates import generate
from nodule_data.review_app.database import connect

# Resolves, in seconds since just before the key, once the frame that shows the next patch has been painted.
WATCH = """() => {
  window.shown = new Promise((resolve) => {
    const armed = performance.now();
    new MutationObserver((_, observer) => {
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - armed) / 1000)));
    }).observe(document.querySelector("#nd-screen"), { attributeFilter: ["data-item"] });
  });
}"""
# The view, and a key that each of its patches takes.
CASES = [("false-negatives", "d", "delete a missed label"), ("false-positives", "x", "reject a false alarm")]


def measure(url: str, keys: int) -> list[tuple[str, int, float, float]]:
    rows = []
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for view, key, name in CASES:
            page = browser.new_page(viewport={"width": 1440, "height": 860})
            page.set_default_timeout(300_000)
            page.goto(f"{url.partition('?')[0]}?view={view}")
            page.locator('[data-cy="looker"]').first.wait_for()
            page.wait_for_timeout(3000)  # the grid's first pictures
            page.keyboard.press("Enter")
            page.locator("#nd-screen[data-item]").wait_for()
            seconds = []
            for _ in range(keys):  # with no pause to look, so little can be fetched ahead
                page.evaluate(WATCH)
                page.keyboard.press(key)
                seconds.append(page.evaluate("window.shown"))
            rows.append((name, keys, statistics.median(seconds), max(seconds)))
            page.close()
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, help="a copy of a run, whose verdicts are discarded; default: synthetic")
    parser.add_argument("--scale", type=float, default=1, help="times 2,117 images and 140,086 predictions")
    parser.add_argument("--keys", type=int, default=50, help="in each view, which must have more patches than that")
    arguments = parser.parse_args()
    source = [arguments.run]
    if arguments.run is None:
        annotations, results = generate(SCRATCH / f"judged-plates-{arguments.scale:g}", arguments.scale)
        source = [annotations.parents[1], results]
    command = [*NODULE_DATA, "review", *map(str, source), "--reset", "--port", "0", "--no-browser", "--json"]
    # The database outlives `review`, so that it has stopped when its folder is removed.
    with empty_database(), connect(), subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            loaded = json.loads(process.stdout.readline())
            rows = measure(loaded["url"], arguments.keys)
        finally:
            process.terminate()
    print(f"{loaded['images']:,} images, {loaded['fn']:,} misses, {loaded['fp']:,} false alarms\n")
    print_table(["", "Keys", "Median seconds", "Slowest"], rows)


if __name__ == "__main__":
    main()
