import json

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.support import eventually

QUICK = {"poll_interval": "200ms", "settle_time": "0s", "listen": "127.0.0.1:0"}


def events(process, name):
    """Every whole line must be JSON."""
    lines = map(json.loads, process.output().split("\n")[:-1])
    return [line for line in lines if line["event"] == name]


def get(process, path):
    (listening,) = eventually(lambda: events(process, "listening"), 60)
    reply = urllib3.request("GET", f"http://{listening['address']}{path}", timeout=30, retries=False)
    return reply.status, reply.data.decode().strip()


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def scrape(process):
    return samples(get(process, "/metrics")[1])


def total(found, name, **labels):
    """None where there is no such series."""
    values = [each.value for each in found if each.name == name and labels.items() <= each.labels.items()]
    return sum(values) if values else None
