"""`shop.py PORT` is a service that pays at checkout. It knows nothing of opsim."""

import contextlib
import os
import sys
import threading
import time
from pathlib import Path

import requests
from flask import Flask

app, session = Flask(__name__), requests.Session()
with Path("pids").open("a") as pids:
    print(os.getpid(), file=pids)


def pay(url="https://api.pay.test", back_off_s=0, **headers):
    for attempt in (1, 2):
        time.sleep(back_off_s * (attempt - 1))
        print(f"attempt {attempt}", flush=True)
        try:
            if session.post(f"{url}/v1/charges", headers=headers, timeout=5).ok:
                return "paid"
        except requests.RequestException:
            pass
    return "gave up", 502


def pay_later(**headers):
    threading.Thread(target=lambda: (time.sleep(0.05), pay(**headers))).start()
    return "queued", 202


def pay_two_and_retry_late():
    def work():
        time.sleep(0.05)
        failed = [order for order in (1, 2) if not charge(order)]
        for order in failed:
            time.sleep(400)
            charge(order)

    def charge(order):
        with contextlib.suppress(requests.RequestException):
            return session.post("https://api.pay.test/v1/charges", json={"amount": order}).ok

    threading.Thread(target=work).start()
    return "queued", 202


def pay_and_note():
    with Path(os.environ["OPSIM_STATE_DIR"], "paid").open("x"):
        return pay(**KEY)


KEY = {"Idempotency-Key": "order-1"}
views = {
    "up": lambda: "up",
    "careless": pay,
    "keyed": lambda: pay(**KEY),
    "by-variable": lambda: pay(os.environ["PAY_URL"], **KEY),
    "later": pay_later,
    "later-slowly": lambda: pay_later(back_off_s=45),
    "batch": pay_two_and_retry_late,
    "noting": pay_and_note,
}
for name, view in views.items():
    app.add_url_rule(f"/{name}", name, view)
app.run(port=int(sys.argv[1]))
