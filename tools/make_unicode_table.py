"""Write src/vyre/scanner/syntax/unicode_table.py, with the categories and scripts that RE2 has.

    pip install elementpath fonttools
    python tools/make_unicode_table.py

elementpath keeps the categories of each version of Unicode. fonttools has the scripts of a later
one, so the characters that have been added since are left out.
"""

import textwrap
from itertools import groupby, pairwise
from pathlib import Path

from elementpath.regex import UnicodeData
from fontTools.unicodedata import Scripts, script

VERSION = "15.1.0"
# Every general category but Cn, the unassigned.
CATEGORIES = """
    Cc Cf Co Cs Ll Lm Lo Lt Lu Mc Me Mn Nd Nl No Pc Pd Pe Pf Pi Po Ps Sc Sk Sm So Zl Zp Zs
""".split()
TARGET = Path(__file__).parents[1] / "src/vyre/scanner/syntax/unicode_table.py"
HEADER = f'''"""Unicode {VERSION}. tools/make_unicode_table.py wrote this file.

A name is followed by hexadecimal numbers: in turn, how many code points its set skips and holds.
"""
'''


def lengths(codes):
    edges = [0]
    for _, run in groupby(enumerate(sorted(codes)), lambda pair: pair[1] - pair[0]):
        members = [code for _, code in run]
        edges += members[0], members[-1] + 1
    return " ".join(f"{high - low:x}" for low, high in pairwise(edges))


def table(name, sets):
    text = " ".join(f"{key}: {lengths(codes)};" for key, codes in sorted(sets.items()))
    return f'{name} = """\n{textwrap.fill(text, 100)}\n"""\n'


def main():
    data, scripts = UnicodeData(VERSION), {}
    categories = {name: list(data.category(name)) for name in CATEGORIES}
    for code in (code for codes in categories.values() for code in codes):
        scripts.setdefault(Scripts.NAMES[script(chr(code))], []).append(code)
    del scripts["Unknown"]
    parts = HEADER, table("CATEGORIES", categories), table("SCRIPTS", scripts)
    TARGET.write_text("\n".join(parts), "utf-8")


if __name__ == "__main__":
    main()
