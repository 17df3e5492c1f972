import java.nio.ByteBuffer;
import java.util.stream.IntStream;

/** Compiled code, native memory, a child process, and faults that the JVM handles as signals. */
public class Busy {
    static int overflow(int depth) {
        return overflow(depth + 1) + 1;
    }

    static long work(int seed) {
        long sum = ByteBuffer.allocateDirect(4 << 20).capacity();
        for (int i = 0; i < 300_000; i++) {
            String text = i % 50_000 == 49_999 ? null : Integer.toString(i * seed);
            try {
                sum += text.hashCode();
            } catch (NullPointerException expected) {
                sum++;
            }
        }
        try {
            return overflow(0);
        } catch (StackOverflowError expected) {
            return sum;
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(0, 32).parallel().mapToLong(Busy::work).sum());
        System.gc();
        System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
    }
}
