from touchstone.cli.main import main

raise SystemExit(main())
