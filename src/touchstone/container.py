"""A member container's main process. With the argument `health`, its health check."""

import sys

from touchstone.deploy.compose.supervisor import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
