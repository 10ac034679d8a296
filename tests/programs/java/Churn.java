// Loads, runs and unloads classes that differ only in their names, and prints when each ran.
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import java.util.function.LongConsumer;

public class Churn extends ClassLoader {
    public static class Job00 implements LongConsumer {
        public void accept(long until) { while (System.nanoTime() < until) { } }
    }

    public static void main(String[] arguments) throws Exception {
        String original = Files.readString(Path.of("Churn$Job00.class"), StandardCharsets.ISO_8859_1);
        List<String> truth = new ArrayList<>();
        for (int number = 10; number < 40; number++) {
            byte[] code = original.replace("Job00", "Job" + number).getBytes(StandardCharsets.ISO_8859_1);
            LongConsumer job = (LongConsumer) new Churn().defineClass(null, code, 0, code.length).getConstructor().newInstance();
            long began = System.nanoTime();
            job.accept(began + 30_000_000);
            truth.add("[\"Churn$Job" + number + ".accept\"," + began + "," + System.nanoTime() + "]");
            job = null;
            System.gc();
        }
        System.out.println(truth);
    }
}
