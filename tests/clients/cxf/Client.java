// Runs all three operations through a client that Apache CXF generates from the WSDL, into the package eagle.
// Arguments: the WSDL's URL, user, password, and a file to load.

import eagle.*;
import jakarta.xml.ws.BindingProvider;
import jakarta.xml.ws.soap.AddressingFeature;
import jakarta.xml.ws.soap.MTOMFeature;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.Map;
import org.apache.cxf.frontend.ClientProxy;
import org.apache.cxf.transport.common.gzip.GZIPOutInterceptor;

public class Client {
    static String data;

    public static void main(String[] arguments) throws Exception {
        data = Base64.getEncoder().encodeToString(Files.readAllBytes(Path.of(arguments[3])));
        var service = new EagleMLWebService20(URI.create(arguments[0]).toURL());
        run("PLAIN", service.getEagleMLSoap11Port(), arguments);

        // CXF then refuses a reply without the right Action and RelatesTo.
        var demanding = service.getEagleMLSoap12Port(new AddressingFeature(true, true), new MTOMFeature());
        var gzip = new GZIPOutInterceptor(0);
        gzip.setForce(true);
        ClientProxy.getClient(demanding).getOutInterceptors().add(gzip);
        run("DEMANDING", demanding, arguments);
        System.exit(0);
    }

    static void run(String id, EagleMLPortType port, String[] arguments) {
        var context = ((BindingProvider) port).getRequestContext();
        context.put(BindingProvider.USERNAME_PROPERTY, arguments[1]);
        context.put(BindingProvider.PASSWORD_PROPERTY, arguments[2]);

        System.out.println(id + " " + port.runTaskRequest(load(id)).getEagleML().isIsNegative());
        System.out.println(port.runTaskRequestSync(load("SYNC_{GUID}")).getEagleML().getStatusItem().getStatus());
        var poll = new TaskStatusRequestBody();
        poll.setEagleML(new TaskStatusRequest());
        poll.getEagleML().setTaskIdentifier(identifier(id));
        System.out.println(port.taskStatusRequest(poll).getEagleML().getStatusItem().getStatus());
        System.out.println(port.runTaskRequest(load(id)).getEagleML().getReason().get(0).getReasonCode());
    }

    static RunTaskRequestBody load(String id) {
        var request = new RunTaskRequest();
        request.setTaskIdentifier(identifier(id));
        request.setTaskParameters(new TaskParameters());
        var values = Map.of("WorkflowName", "eagle_wrf_generic_load", "WorkflowData", "records.xml", "Data", data);
        values.forEach((name, value) -> {
            var parameter = new TaskParameter();
            parameter.setName(name);
            parameter.setValue(value);
            request.getTaskParameters().getTaskParameter().add(parameter);
        });
        var body = new RunTaskRequestBody();
        body.setEagleML(request);
        return body;
    }

    static TaskIdentifier identifier(String id) {
        var identifier = new TaskIdentifier();
        identifier.setCorrelationId(id);
        return identifier;
    }
}
