"""Prints each test of a JUnit file with its verdict, in order of name."""

import sys
from xml.etree import ElementTree


def main(path: str) -> None:
    lines = []
    for case in ElementTree.parse(path).iter("testcase"):
        marks = [child.tag for child in case if child.tag in ("skipped", "failure", "error")]
        lines.append(f"{case.get('name')} {marks[0] if marks else 'passed'}")
    if not lines:
        sys.exit("no test has run")
    print("\n".join(sorted(lines)))


main(sys.argv[1])
