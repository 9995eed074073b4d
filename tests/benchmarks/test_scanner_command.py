import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_scanner_agrees_with_its_peers(data):
    command = [sys.executable, "-m", "benchmarks.scanner", "--quick", "long-words", "classes"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2,663 words: 13 matches agree" in done.stdout
    assert "4 with no literal" in done.stdout
