"""A pod's main process. Manifests name this module, so it does not move."""

import sys

from touchstone.deploy.kubernetes.pod import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
