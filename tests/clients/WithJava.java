import com.rabbitmq.client.*;
import java.util.*;
import java.util.concurrent.*;

/** Uses the broker at the given URL through RabbitMQ's Java client, and prints what it saw. */
public class WithJava {
  public static void main(String[] args) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setUri(args[0]);
    factory.setAutomaticRecoveryEnabled(false);
    try (Connection connection = factory.newConnection(); Connection other = factory.newConnection()) {
      System.out.printf(
          "{\"confirms\": %s, \"blocking\": %s, \"transaction\": %s}%n",
          confirms(connection.createChannel()),
          blocking(connection, other.createChannel()),
          transaction(connection.createChannel(), other.createChannel()));
    }
  }

  /** Five publishes to a queue that takes three. */
  static String confirms(Channel channel) throws Exception {
    channel.queueDeclareNoWait("small", true, false, false, Map.of("x-max-length", 3, "x-overflow", "reject-publish"));
    channel.confirmSelect();
    ConcurrentNavigableMap<Long, String> outcomes = new ConcurrentSkipListMap<>();
    CountDownLatch answered = new CountDownLatch(5);
    class Note implements ConfirmCallback {
      final String outcome;

      Note(String outcome) {
        this.outcome = outcome;
      }

      public void handle(long tag, boolean multiple) {
        for (long each = multiple ? 1 : tag; each <= tag; each++) {
          if (outcomes.putIfAbsent(each, outcome) == null) answered.countDown();
        }
      }
    }
    channel.addConfirmListener(new Note("ack"), new Note("nack"));
    for (int i = 0; i < 5; i++) channel.basicPublish("", "small", MessageProperties.PERSISTENT_BASIC, new byte[1]);
    answered.await();
    return json(outcomes.values());
  }

  /** One message fills the broker's memory, and another connection takes it away. */
  static String blocking(Connection connection, Channel other) throws Exception {
    BlockingQueue<String> events = new LinkedBlockingQueue<>();
    connection.addBlockedListener(reason -> events.add("blocked: " + reason), () -> events.add("unblocked"));
    Channel channel = connection.createChannel();
    channel.queueDeclare("large", true, false, false, null);
    channel.basicPublish("", "large", null, new byte[300_000]);
    return json(List.of(events.take(), other.basicGet("large", true).getBody().length + " bytes", events.take()));
  }

  /** What another connection finds after each step. */
  static String transaction(Channel channel, Channel other) throws Exception {
    List<String> seen = new ArrayList<>();
    channel.queueDeclare("ledger", true, false, false, null);
    channel.txSelect();
    channel.basicPublish("", "ledger", null, "undone".getBytes());
    channel.txRollback();
    channel.basicPublish("", "ledger", null, "kept".getBytes());
    // Its reply shows that the broker has read the publish.
    channel.basicQos(1);
    seen.add(other.messageCount("ledger") + " before the commit");
    channel.txCommit();
    seen.add(other.messageCount("ledger") + " after it");
    GetResponse message = channel.basicGet("ledger", false);
    seen.add(new String(message.getBody()));
    channel.basicAck(message.getEnvelope().getDeliveryTag(), false);
    channel.txCommit();
    return json(seen);
  }

  static String json(Collection<String> words) {
    return "[\"" + String.join("\", \"", words) + "\"]";
  }
}
