"""A Flask service that imports far more than its usual request needs."""

import importlib
import logging
import sys

LIBRARIES = ("flask", "numpy", "sqlalchemy.orm", "aiohttp.web", "matplotlib.pyplot")
flask, numpy, *_ = map(importlib.import_module, LIBRARIES)


def mean(count: int) -> dict[str, float]:
    return {"mean": float(numpy.arange(count).mean())}


app = flask.Flask(__name__)
app.add_url_rule("/mean/<int:count>", view_func=mean)
logging.getLogger("werkzeug").setLevel(logging.ERROR)
app.run("127.0.0.1", int(sys.argv[1]), threaded=False)
