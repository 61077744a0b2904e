from perfkit.cli.main import main

raise SystemExit(main())
