// Echo: a peer built on the real org.apache.hadoop.ipc.RPC, for interop tests.
//   server PORT                             both engines on one 127.0.0.1 port
//   client HOST PORT [SCENARIO...]          see ALL below; prints one line per scenario
//   bench HOST PORT THREADS MILLIS BYTES    -Dengine=pb|writable -Dwarm=MILLIS -Dconns=N
// -Dipc.* and -Dhadoop.* go into the Hadoop Configuration. Server: -Dhandlers=N -Dtokens=true.
// Client: -Dtoken=PASSWORD (the server wants "secret").
// Both: -Dprincipal=NAME -Dkeytab=FILE for Kerberos; the server is echo/localhost.
import java.io.*;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.concurrent.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.retry.*;
import org.apache.hadoop.ipc.*;
import org.apache.hadoop.ipc.proto.GenericRefreshProtocolProtos.*;
import org.apache.hadoop.ipc.proto.RefreshCallQueueProtocolProtos.*;
import org.apache.hadoop.ipc.protobuf.ProtocolInfoProtos.*;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.*;
import org.apache.hadoop.security.token.*;
import org.apache.hadoop.thirdparty.protobuf.ServiceException;

@SuppressWarnings("deprecation")
public class Echo {
  static final String ALL = "pb-ok pb-error pb-standby pb-nomethod pb-noprotocol pb-version pb-meta pb-ping pb-context "
      + "w-ok w-types w-error w-nomethod w-noprotocol w-version w-meta "
      + "pb-whoami pb-big pb-retry pb-token pb-threads pb-meta-absent pb-meta-wirename pb-meta-versions w-long w-more w-supported w-threads";

  // Protobuf: refresh({1: identifier}) returns {1: [{2: userMessage = identifier}]}.
  @ProtocolInfo(protocolName = "echo.Echo", protocolVersion = 1)
  @TokenInfo(Selector.class)
  @KerberosInfo(serverPrincipal = "echo.principal")
  public interface Pb extends GenericRefreshProtocolService.BlockingInterface {}
  @ProtocolInfo(protocolName = "echo.Echo", protocolVersion = 2)
  public interface PbV2 extends GenericRefreshProtocolService.BlockingInterface {}
  @ProtocolInfo(protocolName = "echo.Missing", protocolVersion = 1)
  public interface PbMissing extends GenericRefreshProtocolService.BlockingInterface {}
  @ProtocolInfo(protocolName = "echo.Echo", protocolVersion = 1)
  public interface PbOther extends RefreshCallQueueProtocolService.BlockingInterface {}

  @ProtocolInfo(protocolName = "echo.HelloService", protocolVersion = 1)
  public interface Hello extends VersionedProtocol {
    String hello(String s) throws IOException;
    int add(int a, long b) throws IOException;
    byte[] bytes(byte[] b) throws IOException;
    String[] strings(String[] s) throws IOException;
    Text text(Text t) throws IOException;
    void nothing() throws IOException;
    LongWritable next(LongWritable n) throws IOException;
    String describe(boolean z, byte b, char c, short s, float f, double d, long[][] rows, TimeUnit unit) throws IOException;
  }
  @ProtocolInfo(protocolName = "echo.HelloService", protocolVersion = 2)
  public interface HelloV2 { String hello(String s) throws IOException; }
  @ProtocolInfo(protocolName = "echo.Missing", protocolVersion = 1)
  public interface HelloMissing { String hello(String s) throws IOException; }
  @ProtocolInfo(protocolName = "echo.HelloService", protocolVersion = 1)
  public interface HelloOther { String nope(String s) throws IOException; }

  static volatile boolean standby;

  static String act(String s) throws IOException {
    if (s == null) return null;
    if (s.startsWith("become:")) { standby = s.equals("become:standby"); return s; }
    if (standby) throw new StandbyException("not active");
    if (s.equals("port")) return String.valueOf(Server.get().getPort());
    if (s.equals("fail")) throw new FileNotFoundException("boom");
    if (s.equals("standby")) throw new StandbyException("not active");
    if (s.equals("whoami")) return String.valueOf(Server.getRemoteUser());
    if (s.startsWith("sleep:")) try { Thread.sleep(Long.parseLong(s.substring(6))); } catch (InterruptedException e) { throw new IOException(e); }
    return s;
  }
  public static class HelloImpl implements Hello {
    public String hello(String s) throws IOException { return act(s); }
    public int add(int a, long b) { return (int) (a + b); }
    public byte[] bytes(byte[] b) { return b; }
    public String[] strings(String[] s) { return s; }
    public Text text(Text t) { return t; }
    public void nothing() {}
    public LongWritable next(LongWritable n) { return new LongWritable(n.get() + 1); }
    public String describe(boolean z, byte b, char c, short s, float f, double d, long[][] rows, TimeUnit unit) {
      return z + " " + b + " " + c + " " + s + " " + f + " " + d + " " + Arrays.deepToString(rows).replace(",", "") + " " + unit;
    }
    public long getProtocolVersion(String p, long v) { return 1; }
    public ProtocolSignature getProtocolSignature(String p, long v, int h) { return new ProtocolSignature(1, null); }
  }

  public static class Id extends TokenIdentifier {
    Text user = new Text("alice");
    public Text getKind() { return new Text("echo"); }
    public UserGroupInformation getUser() { return UserGroupInformation.createRemoteUser(user.toString()); }
    public void write(DataOutput o) throws IOException { user.write(o); }
    public void readFields(DataInput i) throws IOException { user.readFields(i); }
  }
  public static class Secrets extends SecretManager<Id> {
    protected byte[] createPassword(Id i) { return "secret".getBytes(); }
    public byte[] retrievePassword(Id i) { return createPassword(i); }
    public Id createIdentifier() { return new Id(); }
  }
  public static class Selector implements TokenSelector<Id> {
    @SuppressWarnings("unchecked")
    public Token<Id> selectToken(Text svc, Collection<Token<? extends TokenIdentifier>> ts) { return ts.isEmpty() ? null : (Token<Id>) ts.iterator().next(); }
  }

  static final Configuration conf = new Configuration();
  static InetSocketAddress addr;
  static final List<Object> open = new ArrayList<>();

  static <T> T proxy(Class<T> c) throws IOException {
    UserGroupInformation u = UserGroupInformation.isSecurityEnabled() ? UserGroupInformation.getLoginUser() : UserGroupInformation.createRemoteUser("alice");
    String pw = System.getProperty("token");
    if (pw != null) u.addToken(new Token<Id>(new Id().getBytes(), pw.getBytes(), new Text("echo"), new Text("echo")));
    T p = RPC.getProxy(c, RPC.getProtocolVersion(c), addr, u, conf, NetUtils.getDefaultSocketFactory(conf));
    open.add(p);
    return p;
  }
  static String echo(GenericRefreshProtocolService.BlockingInterface p, String s) throws ServiceException {
    return p.refresh(null, GenericRefreshRequestProto.newBuilder().setIdentifier(s).build()).getResponses(0).getUserMessage();
  }

  static Object scenario(String s) throws Exception {
    switch (s) {
      case "pb-ok": return echo(proxy(Pb.class), "hello");
      case "pb-whoami": return echo(proxy(Pb.class), "whoami");
      case "pb-big": return echo(proxy(Pb.class), "x".repeat(200000)).length();
      case "pb-error": return echo(proxy(Pb.class), "fail");
      case "pb-standby": return echo(proxy(Pb.class), "standby");
      case "pb-retry": return echo((Pb) RetryProxy.create(Pb.class, proxy(Pb.class), RetryPolicies.retryUpToMaximumCountWithFixedSleep(1, 1, TimeUnit.MILLISECONDS)), "standby");
      case "pb-nomethod": return proxy(PbOther.class).refreshCallQueue(null, RefreshCallQueueRequestProto.getDefaultInstance());
      case "pb-noprotocol": return echo(proxy(PbMissing.class), "hello");
      case "pb-version": return echo(proxy(PbV2.class), "hello");
      case "pb-ping": conf.setInt("ipc.ping.interval", 300); try { return echo(proxy(Pb.class), "sleep:800"); } finally { conf.setInt("ipc.ping.interval", 60000); }
      case "pb-context": CallerContext.setCurrent(new CallerContext.Builder("job-42").build()); try { return echo(proxy(Pb.class), "hello"); } finally { CallerContext.setCurrent(null); }
      case "pb-meta": return RpcClientUtil.isMethodSupported(proxy(Pb.class), Pb.class, RPC.RpcKind.RPC_PROTOCOL_BUFFER, 1, "refresh");
      case "pb-meta-versions": return proxy(ProtocolMetaInfoPB.class).getProtocolVersions(null, GetProtocolVersionsRequestProto.newBuilder().setProtocol(Pb.class.getName()).build());
      case "pb-meta-wirename": return proxy(ProtocolMetaInfoPB.class).getProtocolVersions(null, GetProtocolVersionsRequestProto.newBuilder().setProtocol("echo.Echo").build());
      case "pb-meta-absent": return RpcClientUtil.isMethodSupported(proxy(Pb.class), Pb.class, RPC.RpcKind.RPC_PROTOCOL_BUFFER, 2, "refresh");
      case "pb-token": System.setProperty("token", "secret"); try { return echo(proxy(Pb.class), "hello"); } finally { System.clearProperty("token"); }
      case "pb-threads": { Pb p = proxy(Pb.class); return atOnce(m -> echo(p, m)); }
      case "w-threads": return atOnce(proxy(Hello.class)::hello);
      case "w-more": {
        Hello h = proxy(Hello.class);
        return h.next(new LongWritable(41)) + " " + h.describe(true, (byte) -1, '\u0041', (short) -2, 1.5f, -2.25, new long[][] {{1, -1}, {}}, TimeUnit.DAYS);
      }
      case "w-supported": {
        Hello h = proxy(Hello.class);
        List<Boolean> all = new ArrayList<>();
        for (String m : "hello add bytes strings text nothing next describe".split(" ")) all.add(RpcClientUtil.isMethodSupported(h, Hello.class, RPC.RpcKind.RPC_WRITABLE, 1, m));
        return all;
      }
      case "w-ok": return proxy(Hello.class).hello("hello");
      case "w-types": {
        Hello h = proxy(Hello.class);
        h.nothing();
        return h.add(2, 3) + " " + Arrays.toString(h.bytes(new byte[] {1, 2})) + " " + Arrays.toString(h.strings(new String[] {"a", "b"}))
            + " " + h.text(new Text("t")) + " " + h.hello(null) + " " + h.hello("\u0000\u00e9\ud83d\ude00").length();
      }
      case "w-long": return proxy(Hello.class).hello("x".repeat(30000)).length();
      case "w-error": return proxy(Hello.class).hello("fail");
      case "w-nomethod": return proxy(HelloOther.class).nope("hello");
      case "w-noprotocol": return proxy(HelloMissing.class).hello("hello");
      case "w-version": return proxy(HelloV2.class).hello("hello");
      case "w-meta": { Hello h = proxy(Hello.class); return h.getProtocolVersion("echo.HelloService", 1) + " " + h.getProtocolSignature("echo.HelloService", 1, 0).getVersion(); }
      default: throw new IllegalArgumentException(s);
    }
  }

  interface Echoer { String echo(String s) throws Exception; }

  // Returns how many of 50 calls from each of 64 threads got their own answer.
  static int atOnce(Echoer e) throws Exception {
    List<Callable<Boolean>> calls = new ArrayList<>();
    for (int i = 0; i < 64 * 50; i++) { String m = "call " + i; calls.add(() -> m.equals(e.echo(m))); }
    int right = 0;
    for (Future<Boolean> f : Executors.newFixedThreadPool(64).invokeAll(calls)) if (f.get()) right++;
    return right;
  }

  // Prints MEASURING when it has warmed up, and then the calls, and their p50 and p99 in nanoseconds.
  static void bench(int threads, int millis, int bytes) throws Exception {
    String engine = System.getProperty("engine", "pb"), msg = "x".repeat(bytes);
    List<Callable<String>> calls = new ArrayList<>();
    for (int i = 0; i < Integer.getInteger("conns", 1); i++) {
      if (engine.equals("pb")) { Pb p = proxy(Pb.class); calls.add(() -> echo(p, msg)); }
      else { Hello h = proxy(Hello.class); calls.add(() -> h.hello(msg)); }
    }
    calls.get(0).call();
    int warm = Integer.getInteger("warm", 8000);
    long from = System.nanoTime() + warm * 1_000_000L, to = from + millis * 1_000_000L;
    List<Long> lat = Collections.synchronizedList(new ArrayList<>());
    Thread[] ts = new Thread[threads];
    for (int i = 0; i < threads; i++) {
      Callable<String> c = calls.get(i % calls.size());
      (ts[i] = new Thread(() -> {
        List<Long> mine = new ArrayList<>();
        try {
          for (long t; (t = System.nanoTime()) < to || mine.isEmpty(); ) {
            if (!msg.equals(c.call())) throw new IOException("wrong echo");
            if (t >= from) mine.add(System.nanoTime() - t);
          }
        } catch (Exception e) { e.printStackTrace(); System.exit(1); }
        lat.addAll(mine);
      })).start();
    }
    TimeUnit.NANOSECONDS.sleep(from - System.nanoTime());
    System.out.println("MEASURING");
    for (Thread t : ts) t.join();
    Collections.sort(lat);
    System.out.println(lat.size() + " " + lat.get(lat.size() / 2) + " " + lat.get((int) (lat.size() * 0.99)));
  }

  public static void main(String[] a) throws Exception {
    for (String k : System.getProperties().stringPropertyNames()) if (k.startsWith("ipc.") || k.startsWith("hadoop.")) conf.set(k, System.getProperty(k));
    for (Class<?> c : List.of(Pb.class, PbV2.class, PbMissing.class, PbOther.class, ProtocolMetaInfoPB.class)) RPC.setProtocolEngine(conf, c, ProtobufRpcEngine2.class);
    for (Class<?> c : List.of(Hello.class, HelloV2.class, HelloMissing.class, HelloOther.class)) RPC.setProtocolEngine(conf, c, WritableRpcEngine.class);
    String keytab = System.getProperty("keytab");
    if (keytab != null) conf.set("hadoop.security.authentication", "kerberos");
    conf.set("echo.principal", "echo/localhost@STAGECOACH.TEST");
    UserGroupInformation.setConfiguration(conf);
    if (keytab != null) UserGroupInformation.loginUserFromKeytab(System.getProperty("principal"), keytab);
    if (a[0].equals("server")) {
      Pb impl = (ctl, req) -> {
        try {
          return GenericRefreshResponseCollectionProto.newBuilder().addResponses(GenericRefreshResponseProto.newBuilder().setUserMessage(act(req.getIdentifier()))).build();
        } catch (IOException e) { throw new ServiceException(e); }
      };
      WritableRpcEngine.ensureInitialized();
      RPC.Server s = new RPC.Builder(conf).setProtocol(Pb.class).setInstance(GenericRefreshProtocolService.newReflectiveBlockingService(impl))
          .setBindAddress("127.0.0.1").setPort(Integer.parseInt(a[1])).setNumHandlers(Integer.getInteger("handlers", 10))
          .setSecretManager(Boolean.getBoolean("tokens") ? new Secrets() : null).build();
      s.addProtocol(RPC.RpcKind.RPC_WRITABLE, Hello.class, new HelloImpl());
      s.start();
      System.out.println("READY " + s.getPort());
      System.in.read(); // ends with the process that started it
      System.exit(0);
    }
    addr = new InetSocketAddress(a[1], Integer.parseInt(a[2]));
    if (a[0].equals("bench")) bench(Integer.parseInt(a[3]), Integer.parseInt(a[4]), Integer.parseInt(a[5]));
    else for (String s : a.length > 3 ? Arrays.copyOfRange(a, 3, a.length) : ALL.split(" ")) {
      try { System.out.println(s + " OK " + String.valueOf(scenario(s)).replaceAll("\\s+", " ")); }
      catch (Exception e) {
        Throwable t = e;
        while (!(t instanceof RemoteException) && t.getCause() != null) t = t.getCause();
        System.out.println(s + " ERR " + (t instanceof RemoteException r ? r.getErrorCode() + " " + r.getClassName() : t.getClass().getName()) + ": " + String.valueOf(t.getMessage()).split("\n")[0]);
      }
      open.forEach(RPC::stopProxy);
      open.clear();
    }
    System.exit(0);
  }
}
