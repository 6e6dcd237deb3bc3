"""REDIS_URL=redis://127.0.0.1:6379 python send_bullmq.py QUEUE REQUEST_ID COMMAND INPUT_JSON"""

import asyncio
import json
import os
import sys

from bullmq import Queue


async def send(queue_name, request_id, command, input_json):
    envelope = {
        "request_id": request_id,
        "command": command,
        "input": json.loads(input_json),
        "scope": os.environ.get("SCOPE"),
    }
    queue = Queue(queue_name, {"connection": os.environ["REDIS_URL"]})
    try:
        # No jobId: BullMQ would drop a reused id before a worker could report it.
        await asyncio.wait_for(queue.add("command", envelope), timeout=30)
    finally:
        await queue.close()


asyncio.run(send(*sys.argv[1:]))
