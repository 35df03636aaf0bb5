"""Runs the code that a test sends: a JSON request on each line, and a JSON reply to each."""

import json
import sys
import traceback
from typing import Any


def serve() -> None:
    scope: dict[str, Any] = vars(sys.modules["__main__"])
    for line in sys.stdin:
        request = json.loads(line)
        try:
            run = eval if request["eval"] else exec
            reply = json.dumps({"result": run(request["code"], scope)})
        except Exception:
            reply = json.dumps({"error": traceback.format_exc()})
        print(reply, flush=True)


serve()
