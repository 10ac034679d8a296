// Usage: Shop PORT [virtual]
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.ReentrantLock;

public class Shop {
    static final ReentrantLock STOCK = new ReentrantLock();
    static final List<Object> LIVE = new LinkedList<>();
    static final Executor JOBS = Executors.newSingleThreadExecutor();
    static final Runnable SLOW_JOB = Shop::slowJob, QUICK_JOB = () -> { };
    static volatile long sink;

    static void sleep(long ms) {
        try { Thread.sleep(ms); } catch (InterruptedException e) { throw new IllegalStateException(e); }
    }

    static void readStock() { STOCK.lock(); STOCK.unlock(); }
    static void recount() { STOCK.lock(); sleep(400); STOCK.unlock(); }
    static synchronized void readPrice() { }
    static synchronized void reprice() { sleep(400); }
    static void spin() { for (long until = System.nanoTime() + 200_000_000; System.nanoTime() < until; ) sink++; }
    static void slowJob() { sleep(400); }
    static void first() { sleep(20); spin(); }
    static void second() { sleep(40); spin(); }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        for (int i = 0; i < 2_000_000; i++) LIVE.add(new int[1]);
        // Loading classes would be the slowest part of a first request.
        CompletableFuture.runAsync(() -> sleep(20), JOBS).join();
        readStock();
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 0);
        server.setExecutor(arguments.length == 1 ? Executors.newFixedThreadPool(6)
            : (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null));
        server.createContext("/", exchange -> {
            switch (exchange.getRequestURI().getPath()) {
                case "/stock": readStock(); break;
                case "/recount": recount(); break;
                case "/price": readPrice(); break;
                case "/reprice": reprice(); break;
                case "/collect": System.gc(); break;
                case "/lend": CompletableFuture.runAsync(SLOW_JOB, JOBS).join(); break;
                case "/queue": CompletableFuture.runAsync(QUICK_JOB, JOBS).join(); break;
                case "/first": first(); break;
                case "/second": second(); break;
                default:
            }
            exchange.sendResponseHeaders(200, -1);
            exchange.close();
        });
        server.start();
    }
}
