"""KAFKA_BROKERS=127.0.0.1:9092 python send_kafka.py TOPIC KEY REQUEST_ID COMMAND INPUT_JSON"""

import json
import os
import sys

from confluent_kafka import KafkaException, Producer


def send(topic, key, request_id, command, input_json):
    envelope = {
        "request_id": request_id,
        "command": command,
        "input": json.loads(input_json),
        "scope": os.environ.get("SCOPE"),
    }
    producer = Producer({
        "bootstrap.servers": os.environ["KAFKA_BROKERS"],
        # Keeps a partition's order through the client's own retries.
        "enable.idempotence": True,
        # As Java's client does it. This client's default would put the same key in another partition.
        "partitioner": "murmur2_random",
        "delivery.timeout.ms": 30_000,
    })
    errors = []
    producer.produce(topic, key=key, value=json.dumps(envelope), on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if errors[0]:
        raise KafkaException(errors[0])


send(*sys.argv[1:])
