"""Put on the installed command's PYTHONPATH to set its clock. The product has no hook for tests."""

import os
import time
from datetime import datetime

if start := os.environ.get("TEST_NOW"):
    real_time = time.time
    shift = datetime.fromisoformat(start).timestamp() - real_time()
    time.time = lambda: real_time() + shift
