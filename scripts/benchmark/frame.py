"""Labels a pandas frame with the Python package, and gets the answers back as one.

frame.py BASE_URL INPUT DATA_ROOT IN_FLIGHT
"""

import sys
import time
from importlib import import_module
from pathlib import Path

import labelmill as lm

url, source, root, in_flight = sys.argv[1:]
frame = import_module("pandas").read_csv(source, sep=";")
start = time.process_time()
lm.label(
    frame,
    provider="bench",
    model="m",
    base_url=url,
    no_auth=True,
    threads=int(in_flight),
    data_root=root,
    confusion_heatmap=False,
).to_pandas()
# The caller has imported pandas and read the table in any case.
Path(root, "cpu").write_text(str(time.process_time() - start))
