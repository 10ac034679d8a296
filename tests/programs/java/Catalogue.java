// A servlet in Tomcat. Usage: Catalogue PORT
import jakarta.servlet.http.*;
import java.io.IOException;
import java.util.stream.*;
import org.apache.catalina.startup.Tomcat;

public class Catalogue extends HttpServlet {
    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        response.getWriter().print(IntStream.range(0, 40).mapToObj(n -> String.format("%s: %d", request.getRequestURI(), n))
            .sorted().collect(Collectors.joining("\n")).replaceAll("\\d+", "<b>$0</b>"));
    }

    public static void main(String[] arguments) throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(Integer.parseInt(arguments[0]));
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        var context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "catalogue", new Catalogue());
        context.addServletMappingDecoded("/*", "catalogue");
        tomcat.start();
        tomcat.getServer().await();
    }
}
