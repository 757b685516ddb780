#!/usr/bin/python3
"""The benchmark suite; see docs/performance.md. Debian's Python, which has Debian's matplotlib."""

import sys

from suite.main import main

sys.exit(main())
