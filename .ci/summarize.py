"""Prints "N passed, N failed" for the test cases of one Bazel run, and exits with 1 unless all went well."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def reports(events: Path) -> Iterator[Path]:
    """The XML files of this run's tests. bazel-testlogs would also hold those of earlier runs."""
    for line in events.read_text().splitlines() if events.exists() else []:
        for output in json.loads(line).get("testResult", {}).get("testActionOutput", []):
            if output["name"] == "test.xml":
                yield Path(unquote(urlparse(output["uri"]).path))


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "skipped" if case.find("skipped") is not None or case.get("status") == "notrun" else "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path, help="what Bazel wrote for --build_event_json_file")
    parser.add_argument("failed_stages", type=int, help="counted when no test case failed, as after a build error")
    args = parser.parse_args()

    counts = Counter(outcome(case) for xml in reports(args.events) for case in ElementTree.parse(xml).iter("testcase"))
    failed = counts["failed"] or args.failed_stages
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {failed} failed{skipped}")
    return 0 if counts["passed"] and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
