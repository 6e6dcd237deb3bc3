// KAFKA_BROKERS=127.0.0.1:9092 java -cp 'KAFKA_HOME/libs/*' SendKafka.java TOPIC KEY REQUEST_ID COMMAND INPUT_JSON
// It needs kafka-clients and Jackson, which are both among the broker's jars.

import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

public class SendKafka {
    public static void main(String[] args) throws Exception {
        String topic = args[0], key = args[1];
        var json = new ObjectMapper();
        var envelope = json.createObjectNode()
            .put("request_id", args[2])
            .put("command", args[3])
            .put("scope", System.getenv("SCOPE"));
        envelope.set("input", json.readTree(args[4]));

        // Idempotence keeps a partition's order through the client's own retries.
        Map<String, Object> config =
            Map.of("bootstrap.servers", System.getenv("KAFKA_BROKERS"), "enable.idempotence", true);
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(topic, key, json.writeValueAsString(envelope))).get();
        }
    }
}
