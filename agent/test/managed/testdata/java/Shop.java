// A web service with its own load, and four ways to leak. agent/test/managed describes its arguments.
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import java.io.IOException;
import java.io.InputStream;
import java.lang.management.BufferPoolMXBean;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.zip.Deflater;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.handler.AbstractHandler;

public class Shop extends AbstractHandler {
  // By zlib's manual, at its default settings.
  static final int DEFLATER_BYTES = (256 + 6) << 10;
  static final ObjectMapper JSON = new ObjectMapper();
  static final String ITEM = "{\"name\": \"a pair of socks\", \"count\": 2, \"tags\": [\"wool\", \"red\"]}";
  static final String ORDER = "[" + (ITEM + ",").repeat(320) + "{}]";

  final String leak;
  final boolean healthy;
  final Cache<String, byte[]> pages;
  final Deque<JsonNode> events = new ArrayDeque<>();
  final Deque<ByteBuffer> buffers = new ArrayDeque<>();
  final Deque<Deflater> deflaters = new ArrayDeque<>();
  int requests;

  Shop(String leak, boolean healthy) {
    this.leak = leak;
    this.healthy = healthy;
    pages = CacheBuilder.newBuilder().maximumSize(healthy ? 75 : Long.MAX_VALUE).build();
  }

  void remember(String path) {
    pages.put(path, Arrays.copyOf(path.getBytes(), 128 << 10)); // leak: cache
  }

  void audit() throws IOException {
    events.add(JSON.readTree(ORDER)); // leak: events
    if (healthy && events.size() > 75) events.remove();
  }

  void buffer() {
    boolean reuse = healthy && buffers.size() > 25;
    buffers.add(reuse ? buffers.remove() : ByteBuffer.allocateDirect(128 << 10)); // leak: buffers
  }

  void compress() {
    if (requests % 2 != 0) return;
    deflaters.add(new Deflater()); // leak: deflaters
    if (healthy) deflaters.remove().end();
  }

  @Override
  public synchronized void handle(String path, Request base, HttpServletRequest request, HttpServletResponse response)
      throws IOException {
    requests++;
    switch (request.getQueryString() != null ? "browse" : leak) {
      case "cache" -> remember(path);
      case "events" -> audit();
      case "buffers" -> buffer();
      case "deflaters" -> compress();
      default -> {}
    }
    response.getOutputStream().write(JSON.writeValueAsBytes(JSON.readTree(ITEM)));
    base.setHandled(true);
  }

  synchronized long retained() {
    if (leak.equals("deflaters")) return (long) deflaters.size() * DEFLATER_BYTES;
    if (leak.equals("buffers")) {
      return ManagementFactory.getPlatformMXBeans(BufferPoolMXBean.class).stream().mapToLong(BufferPoolMXBean::getMemoryUsed).sum();
    }
    System.gc();
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }

  static void get(URI server, String path) throws IOException {
    try (InputStream body = server.resolve(path).toURL().openStream()) {
      body.readAllBytes();
    }
  }

  public static void main(String[] arguments) throws Exception {
    Shop shop = new Shop(arguments[0], arguments[1].equals("healthy"));
    Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
    server.setHandler(shop);
    server.start();
    get(server.getURI(), "/orders/0?browse");
    long before = shop.retained();
    long began = System.nanoTime();
    System.out.println("ready");
    if (arguments[1].matches("\\d+")) {
      for (int i = 0; i < Integer.parseInt(arguments[1]); i++) get(server.getURI(), "/orders/" + i + (i % 400 != 0 ? "?browse" : ""));
      System.exit(0);
    }
    new Thread(() -> {
      try {
        System.in.readAllBytes();
      } catch (IOException ended) {
        // It is as good as the end of the input.
      }
      double seconds = (System.nanoTime() - began) / 1e9;
      System.out.println((shop.retained() - before) / seconds);
      System.exit(0);
    }).start();
    for (int i = 0; i < 25 * 120; i++) {
      Thread.sleep(Math.max(0, i * 40L - (System.nanoTime() - began) / 1_000_000));
      get(server.getURI(), "/orders/" + i);
    }
    System.exit(1);
  }
}
