// Sleeps in many kinds of frames, and prints the JVM's own account of each: when, and the frames with their lines.
import java.util.*;
import java.util.function.*;

public class Places {
    static final List<String> TRUTH = new ArrayList<>();
    static int calls, pauseAt = -1;

    interface Shape { int area(int side); }
    static class Square implements Shape { public int area(int side) { return inner(side) * side; } }
    // Loading it undoes the code that took every shape for a square.
    static class Circle implements Shape { public int area(int side) { return 3 * side * side; } }
    static boolean loadsCircle;

    static void pause() {
        if (loadsCircle) calls += new Circle().area(1);
        StringJoiner frames = new StringJoiner(",", "[", "]");
        StackTraceElement[] stack = new Throwable().getStackTrace();
        for (int at = stack.length - 1; at > 0; at--)
            frames.add("[\"" + stack[at].getClassName() + "." + stack[at].getMethodName() + "\"," + stack[at].getLineNumber() + "]");
        long began = System.nanoTime();
        try { Thread.sleep(150); } catch (InterruptedException e) { throw new IllegalStateException(e); }
        TRUTH.add("{\"from\":" + began + ",\"to\":" + System.nanoTime() + ",\"frames\":" + frames + "}");
    }

    static void rarely() {
        if (calls == pauseAt) pause();
    }

    static int inner(int side) {
        if (++calls % 64 == 0) rarely();
        return side + 1;
    }

    static int größe(Shape shape, int side) {
        return shape.area(side)
            + shape.area(side + 1);
    }

    static int run(Shape shape, int times) {
        int sum = 0;
        for (int side = 0; side < times; side++) sum += größe(shape, side);
        return sum;
    }

    static void pauseAfter(int times) throws InterruptedException {
        for (int round = 0; round < times / 100; round++) run(new Square(), 100);
        // The compilers finish meanwhile.
        Thread.sleep(100);
        pauseAt = (calls / 64 + 1) * 64;
        run(new Square(), 100);
    }

    public static void main(String[] arguments) throws Exception {
        pause();
        for (int times : new int[] {0, 2_000, 3_000_000}) pauseAfter(times);
        Map<String, Integer> cache = new HashMap<>();
        cache.computeIfAbsent("key", key -> { pause(); return 1; });
        loadsCircle = true;
        pauseAfter(3_000_000);
        System.out.println(TRUTH);
        Thread.sleep(200);
    }
}
