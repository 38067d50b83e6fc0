"""Uses the broker at the given URL through pika, and prints what it saw."""

import json
import sys
from datetime import datetime, timezone
from decimal import Decimal

import pika

AT = datetime(2030, 1, 2, tzinfo=timezone.utc)
HEADERS = {"big": 2**40, "price": Decimal("1.25"), "at": AT, "deep": {"list": [1, None, True]}}
seen = {}

with pika.BlockingConnection(pika.URLParameters(sys.argv[1])) as connection:
    channel = connection.channel()
    channel.confirm_delivery()
    channel.queue_declare("dead", durable=True)
    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    channel.queue_declare("jobs", durable=True, arguments=arguments)

    try:
        channel.basic_publish("", "nowhere", b"lost", mandatory=True)
    except pika.exceptions.UnroutableError as error:
        seen["returned"] = error.messages[0].method.reply_text

    channel.basic_qos(prefetch_count=1)
    for method, properties, body in channel.consume("from-node"):
        seen["fromNode"] = [body.decode(), properties.headers]
        channel.basic_ack(method.delivery_tag)
        break
    channel.cancel()

    channel.basic_publish("", "jobs", b"x" * 300_000, pika.BasicProperties(headers=HEADERS))
    method, properties, body = channel.basic_get("jobs")
    seen["isIntact"] = body == b"x" * 300_000 and properties.headers == HEADERS
    channel.basic_nack(method.delivery_tag, requeue=False)
    method, properties, body = next(channel.consume("dead", auto_ack=True))
    seen["death"] = {key: properties.headers["x-death"][0][key] for key in ("reason", "queue", "count")}
    channel.cancel()

    channel.basic_publish("", "jobs", b"for node", pika.BasicProperties(headers={"big": 2**40}))
    try:
        channel.queue_declare("missing", passive=True)
    except pika.exceptions.ChannelClosedByBroker as error:
        seen["refusal"] = error.reply_code

print(json.dumps(seen))
