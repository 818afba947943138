from fsra.cli import main

raise SystemExit(main())
