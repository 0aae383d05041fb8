import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import jakarta.jms.JMSContext;
import jakarta.jms.Message;
import jakarta.jms.TextMessage;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.stream.Collectors;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.server.ActiveMQServer;
import org.apache.activemq.artemis.core.server.ActiveMQServers;
import org.apache.activemq.artemis.core.server.JournalType;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;
import org.apache.activemq.artemis.protocol.amqp.broker.ActiveMQProtonRemotingConnection;
import org.apache.qpid.jms.JmsConnectionFactory;

/**
 * ActiveMQ Artemis, and a Qpid JMS client that tests drive over HTTP. Arguments: the AMQP port, the HTTP port.
 *
 * <p>GET /QUEUE receives a message, and POST /QUEUE sends a TextMessage. GET / lists the host names that AMQP clients
 * have asked for. Queues are made on demand, except those under "fixed.".
 */
public class Broker {
    public static void main(String[] ports) throws Exception {
        var configuration = new ConfigurationImpl()
                .setSecurityEnabled(false)
                .setJMXManagementEnabled(false)
                .setMaxDiskUsage(-1)
                .setJournalType(JournalType.NIO)
                .addAcceptorConfiguration("amqp", "tcp://127.0.0.1:" + ports[0] + "?protocols=AMQP")
                .addAddressSetting("fixed.#", new AddressSettings().setAutoCreateQueues(false).setAutoCreateAddresses(false));
        var broker = ActiveMQServers.newActiveMQServer(configuration);
        var client = new JmsConnectionFactory("amqp://127.0.0.1:" + ports[0] + "?jms.prefetchPolicy.all=0");
        var control = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(ports[1])), 0);
        control.createContext("/", exchange -> {
            try (exchange; var jms = client.createContext()) {
                var body = answer(exchange, broker, jms);
                exchange.sendResponseHeaders(200, 0);
                exchange.getResponseBody().write(body);
            } catch (Exception problem) {
                problem.printStackTrace();
            }
        });
        control.start();
        broker.start();
    }

    static byte[] answer(HttpExchange exchange, ActiveMQServer broker, JMSContext jms) throws Exception {
        var name = exchange.getRequestURI().getPath().substring(1);
        if (name.isEmpty()) {
            return hostNames(broker).getBytes(StandardCharsets.UTF_8);
        }
        var queue = jms.createQueue(name);
        if (exchange.getRequestMethod().equals("POST")) {
            jms.createProducer().send(queue, new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8));
            return new byte[0];
        }
        Message message = jms.createConsumer(queue).receive(60_000);
        var headers = exchange.getResponseHeaders();
        headers.add("message-id", message.getJMSMessageID());
        headers.add("correlation-id", String.valueOf(message.getJMSCorrelationID()));
        headers.add("destination", message.getJMSDestination().toString());
        headers.add("message-type", message instanceof TextMessage ? "text" : "bytes");
        return message instanceof TextMessage text
                ? text.getText().getBytes(StandardCharsets.UTF_8)
                : message.getBody(byte[].class);
    }

    static String hostNames(ActiveMQServer broker) {
        return broker.getRemotingService().getConnections().stream()
                .map(each -> ((ActiveMQProtonRemotingConnection) each).getAmqpConnection().getHandler().getConnection())
                .map(each -> String.valueOf(each.getRemoteHostname()))
                .collect(Collectors.joining(" "));
    }
}
