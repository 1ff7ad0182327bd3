import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.DataFormatException;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/** An HTTP service for the corpus. Depends on the JDK alone. Requests are /ROUTE/KEY. */
final class Shop {
  private static final int CACHED_IMAGES = 400;
  private static final int IMAGE_BYTES = 48 << 10;

  private final Map<String, ByteBuffer> images = new LinkedHashMap<>(16, 0.75f, true);
  // While they are reachable, the collector does not end them either.
  private final List<Object> neverEnded = new ArrayList<>();

  public static void main(String[] arguments) throws IOException {
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    var server = HttpServer.create(address, 0);
    server.createContext("/", new Shop()::handle);
    server.start();
  }

  private void handle(HttpExchange exchange) throws IOException {
    String[] path = exchange.getRequestURI().getPath().split("/");
    String key = path[2];
    byte[] answer =
        switch (path[1]) {
          case "page" -> page(key);
          case "image" -> header(image(key));
          case "frame" -> header(draw(key));
          case "session" -> session(key);
          case "archive" -> archive(key);
          case "unpack" -> unpack(key);
          default -> throw new IOException("no such route: " + path[1]);
        };
    try (exchange) {
      exchange.sendResponseHeaders(200, answer.length);
      exchange.getResponseBody().write(answer);
    }
  }

  private static byte[] text(String key) {
    return ("product " + key + " ").repeat(100).getBytes(StandardCharsets.UTF_8);
  }

  private static byte[] compress(Deflater deflater, String key) {
    deflater.setInput(text(key));
    deflater.finish();
    byte[] packed = new byte[2048];
    return Arrays.copyOf(packed, deflater.deflate(packed));
  }

  private static byte[] page(String key) {
    var deflater = new Deflater();
    try {
      return compress(deflater, key);
    } finally {
      deflater.end();
    }
  }

  /** A direct buffer comes from malloc, and is freed when the collector finds it unreachable. */
  private static ByteBuffer draw(String key) {
    return ByteBuffer.allocateDirect(IMAGE_BYTES).put(text(key));
  }

  private static byte[] header(ByteBuffer image) {
    byte[] header = new byte[64];
    image.get(0, header);
    return header;
  }

  private ByteBuffer image(String key) {
    ByteBuffer image = images.computeIfAbsent(key, Shop::draw);
    if (images.size() > CACHED_IMAGES) {
      images.remove(images.keySet().iterator().next());
    }
    return image;
  }

  /** Leaks in the Java heap. */
  private byte[] session(String key) {
    for (int i = 0; i < 20; i++) {
      neverEnded.add(Arrays.copyOf(text(key), 10_000));
    }
    return text(key);
  }

  /** Leaks a Deflater. */
  private byte[] archive(String key) {
    var deflater = new Deflater();
    neverEnded.add(deflater);
    return compress(deflater, key);
  }

  /** Leaks an Inflater, having read only the start of its input. */
  private byte[] unpack(String key) throws IOException {
    var inflater = new Inflater();
    neverEnded.add(inflater);
    inflater.setInput(page(key));
    byte[] start = new byte[64];
    try {
      inflater.inflate(start);
    } catch (DataFormatException error) {
      throw new IOException(error);
    }
    return start;
  }
}
