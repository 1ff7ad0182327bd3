import java.nio.ByteBuffer;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

/** Holds direct buffers and half-used Deflaters, then finishes them on several threads. */
public class Buffers {
  record Stream(ByteBuffer input, Deflater deflater, ByteBuffer output) {
    static Stream begin(int seed) {
      Random chance = new Random(seed);
      ByteBuffer input = ByteBuffer.allocateDirect(1000 + chance.nextInt(40_000));
      while (input.hasRemaining()) input.put((byte) chance.nextInt(16));
      Stream stream = new Stream(input, new Deflater(), ByteBuffer.allocateDirect(90_000));
      stream.deflater.setInput(input.flip());
      stream.deflater.deflate(stream.output);
      return stream;
    }

    long finish() {
      deflater.setInput(input.rewind());
      deflater.finish();
      while (!deflater.finished()) deflater.deflate(output);
      deflater.end();
      CRC32 sum = new CRC32();
      sum.update(output.flip());
      return sum.getValue();
    }
  }

  public static void main(String[] arguments) throws Exception {
    List<Stream> streams = IntStream.range(0, 100).parallel().mapToObj(Stream::begin).toList();
    System.out.println("filled " + streams.size());
    System.in.read();
    int status = new ProcessBuilder("true").start().waitFor();
    System.gc();
    System.out.println("used " + status + " " + streams.parallelStream().mapToLong(Stream::finish).sum());
    System.in.read();
  }
}
