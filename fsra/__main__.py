"""`python -m fsra` is the `fsra` command."""

from fsra.cli import main

raise SystemExit(main())
