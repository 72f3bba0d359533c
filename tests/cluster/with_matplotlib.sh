#!/usr/bin/env bash
# Runs a Python that has matplotlib: the first on the PATH, or the system's. Exit code 77: none has.
for python in python3 /usr/bin/python3; do
  if "$python" -c 'import matplotlib' 2>/dev/null; then exec "$python" "$@"; fi
done
echo "skipped: this needs matplotlib"
exit 77
