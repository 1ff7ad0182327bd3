// Threads that end, collections, deoptimisation, classes that are unloaded, and children. The output is always the same.
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntUnaryOperator;
import java.util.zip.Deflater;

public class Stress {
  static final Object[] KEPT = new Object[4000];
  // No site of the heap is reported unless the heap grows.
  static final List<long[]> LEAKED = new ArrayList<>();

  // Each class loader has its own, and each new one undoes what the compiler assumed of the call.
  public static class Packer implements IntUnaryOperator {
    @Override
    public int applyAsInt(int i) {
      if (i % 200 != 0) return new int[16 + i % 64].length;
      Deflater deflater = new Deflater();
      deflater.setInput(ByteBuffer.allocateDirect(5000 + i));
      deflater.finish();
      int bytes = deflater.deflate(new byte[1000]);
      deflater.end();
      return bytes;
    }
  }

  static int descend(IntUnaryOperator packer, int i, int depth) {
    if (depth == 0 && i % 500 == 0) Thread.yield();
    return depth > 0 ? descend(packer, i, depth - 1) + 1 : packer.applyAsInt(i);
  }

  static long work(IntUnaryOperator packer) {
    long sum = 0;
    for (int i = 0; i < KEPT.length; i++) {
      KEPT[i] = new long[i % 100];
      sum = sum * 31 + descend(packer, i, i % 60);
    }
    return sum;
  }

  static ExecutorService newThreads(boolean virtual) throws Exception {
    if (!virtual || Runtime.version().feature() < 21) return Executors.newCachedThreadPool();
    return (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
  }

  static IntUnaryOperator newPacker() throws Exception {
    URL[] classes = {Stress.class.getProtectionDomain().getCodeSource().getLocation()};
    try (URLClassLoader loader = new URLClassLoader(classes, null)) {
      return (IntUnaryOperator) loader.loadClass("Stress$Packer").getConstructor().newInstance();
    }
  }

  public static void main(String[] arguments) throws Exception {
    for (int round = 0; round < 16; round++) {
      IntUnaryOperator packer = newPacker();
      ExecutorService threads = newThreads(round % 2 == 0);
      List<Future<Long>> sums = new ArrayList<>();
      for (int i = 0; i < 3; i++) sums.add(threads.submit(() -> work(packer)));
      byte[] echoed = new ProcessBuilder("echo", "" + round).start().getInputStream().readAllBytes();
      for (Future<Long> sum : sums) System.out.print(sum.get() + " ");
      System.out.print(new String(echoed));
      threads.shutdown();
      for (int i = 0; i < 1000; i++) LEAKED.add(new long[256]);
      if (round % 5 == 0) System.gc();
      Thread.sleep(400);
    }
    boolean seen = Thread.getAllStackTraces().keySet().stream()
        .anyMatch(thread -> thread.getName().startsWith("oakum") && thread.getThreadGroup() == Thread.currentThread().getThreadGroup());
    System.out.println("a stranger in the main group: " + seen);
    Thread last = new Thread(() -> {
      for (Packer packer = new Packer(); ; ) work(packer);
    });
    last.setDaemon(true);
    last.start();
    Thread.sleep(50);
  }
}
