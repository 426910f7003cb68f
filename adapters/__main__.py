"""`python -m vocabridge`."""

from vocabridge.cli import main

raise SystemExit(main())
