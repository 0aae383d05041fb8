// Loads a zip, a gzip or an XML file over SOAP, and reports on its TSR. Usage, with Java 25: java Load.java FILE
// EAGLEGATE_USER and EAGLEGATE_PASSWORD sign in, and EAGLEGATE_URL names the gateway.

import static java.nio.charset.StandardCharsets.UTF_8;

import module java.net.http;
import javax.xml.parsers.DocumentBuilderFactory;
import org.w3c.dom.Document;
import org.xml.sax.InputSource;

final String URL = System.getenv().getOrDefault("EAGLEGATE_URL", "http://127.0.0.1:20421");
final String SIGN_IN = System.getenv("EAGLEGATE_USER") + ":" + System.getenv("EAGLEGATE_PASSWORD");
final String DUPLICATE = "1";
final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

void main(String[] arguments) throws Exception {
    if (arguments.length != 1) throw fail("Usage: java Load.java FILE");
    var file = Path.of(arguments[0]);
    var id = "JAVA_" + UUID.randomUUID();
    var parameters = parameter("ActionType", "EXECUTE")
            + parameter("WorkflowName", "eagle_wrf_generic_load")
            + parameter("WorkflowData", file.getFileName().toString())
            + parameter("Data", Base64.getEncoder().encodeToString(Files.readAllBytes(file)));
    var ack = call("RunTaskRequest", id, "<taskParameters>" + parameters + "</taskParameters>");
    // The id is new, so a duplicate means that an earlier try was accepted.
    if (texts(ack, "isNegative").contains("true") && !texts(ack, "reasonCode").equals(List.of(DUPLICATE))) {
        throw fail(String.join("\n", texts(ack, "description")));
    }

    Document tsr;
    String status;
    do {
        tsr = call("TaskStatusRequest", id, "");
        status = texts(tsr, "status").getFirst();
    } while (status.equals("IN_PROGRESS"));
    System.out.printf("%s: %s, %d of %d records failed%n",
            id, status, sum(tsr, "failedRecords"), sum(tsr, "totalRecords"));
    texts(tsr, "description").forEach(IO::println);
    System.exit(status.equals("SUCCESS") ? 0 : 1);
}

String parameter(String name, String value) {
    var text = value.replace("&", "&amp;").replace("<", "&lt;");
    return "<taskParameter><name>" + name + "</name><value>" + text + "</value></taskParameter>";
}

Document call(String operation, String id, String content) throws Exception {
    var wrapper = Character.toLowerCase(operation.charAt(0)) + operation.substring(1);
    var envelope = """
            <Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>
              <%1$s xmlns="http://www.eagleinvsys.com/2011/wsdl/EagleML-2-0">
                <EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0" eaglemlType="%2$s">
                  <taskIdentifier><correlationId>%3$s</correlationId></taskIdentifier>
                  %4$s
                </EagleML>
              </%1$s>
            </Body></Envelope>""".formatted(wrapper, operation, id, content);
    var request = HttpRequest.newBuilder(URI.create(URL + "/EagleMLWebService20?wait=30"))
            .header("Authorization", "Basic " + Base64.getEncoder().encodeToString(SIGN_IN.getBytes(UTF_8)))
            .header("Content-Type", "text/xml")
            .header("SOAPAction", operation)
            .timeout(Duration.ofSeconds(120))
            .POST(HttpRequest.BodyPublishers.ofString(envelope));
    var reply = new InputSource(new StringReader(post(request.build())));
    return DocumentBuilderFactory.newDefaultNSInstance().newDocumentBuilder().parse(reply);
}

/** Sends the same request again after a 503 or no answer, which is safe: a correlationId is accepted once. */
String post(HttpRequest request) throws InterruptedException {
    for (int delay : List.of(0, 1, 2, 4, 8, 16)) {
        Thread.sleep(delay * 1000L);
        try {
            var response = HTTP.send(request, HttpResponse.BodyHandlers.ofString());
            if (response.statusCode() == 200) return response.body();
            if (response.statusCode() != 503) throw fail("HTTP " + response.statusCode() + ": " + response.body());
        } catch (IOException error) {
            System.err.println(error);
        }
    }
    throw fail("The gateway is not available.");
}

List<String> texts(Document reply, String name) {
    var elements = reply.getElementsByTagNameNS("*", name);
    return IntStream.range(0, elements.getLength()).mapToObj(at -> elements.item(at).getTextContent()).toList();
}

long sum(Document reply, String name) {
    return texts(reply, name).stream().mapToLong(Long::parseLong).sum();
}

/** It does not return. Its type lets a caller show that with `throw`. */
Error fail(String message) {
    System.err.println(message);
    System.exit(1);
    return new AssertionError();
}
