// A shop with planted faults: javac Shop.java && java Shop PORT

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

public class Shop {
    static volatile Object kept;

    static synchronized void readStock() {}

    static synchronized void recountStock() {
        LockSupport.parkNanos(400_000_000);
    }

    static void matchAll() {
        long deadline = System.nanoTime() + 200_000_000, sum = 1;
        while (System.nanoTime() < deadline) {
            for (int step = 0; step < 10_000; step++) sum = sum * 31 + step;
        }
        kept = sum;
    }

    static void buildReport() {
        for (int page = 0; page < 3200; page++) kept = new byte[1 << 16];
    }

    static void serve(HttpExchange exchange) throws IOException {
        switch (exchange.getRequestURI().getPath()) {
            case "/recount" -> recountStock();
            case "/search" -> matchAll();
            case "/report" -> buildReport();
            default -> readStock();
        }
        exchange.sendResponseHeaders(204, -1);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 0);
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.createContext("/", Shop::serve);
        server.start();
    }
}
