import sys

from ortmatrix.cli.main import main

sys.exit(main())
