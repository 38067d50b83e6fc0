"""Uses the broker at the given URL through aio-pika, and prints what it saw."""

import asyncio
import json
import sys

import aio_pika
from aio_pika.patterns import RPC


async def add(*, left, right):
    return left + right


async def main():
    seen = {"bodies": []}
    async with await aio_pika.connect(sys.argv[1]) as connection:
        channel = await connection.channel(on_return_raises=True)
        await channel.set_qos(prefetch_count=10)
        events = await channel.declare_exchange("events", aio_pika.ExchangeType.TOPIC)
        queue = await channel.declare_queue("orders", durable=True)
        await queue.bind(events, "order.*")

        try:
            await events.publish(aio_pika.Message(b"lost"), "user.new")
        except aio_pika.exceptions.PublishError as error:
            seen["returned"] = error.frame.reply_text

        await asyncio.gather(*(events.publish(aio_pika.Message(b"%d" % n), "order.new") for n in range(100)))
        async with queue.iterator() as messages:
            async for message in messages:
                async with message.process():
                    seen["bodies"].append(int(message.body))
                if len(seen["bodies"]) == 100:
                    break

        rpc = await RPC.create(await connection.channel())
        await rpc.register("add", add, auto_delete=True)
        seen["sum"] = await rpc.proxy.add(left=2, right=3)
        await rpc.close()
    print(json.dumps(seen))


asyncio.run(main())
