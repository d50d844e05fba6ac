// Secured: Hadoop's and HBase's own servers and clients with Kerberos and tokens, in one JVM.
// Its argument is the folder of the keytabs. It serves as echo/localhost on two ports, Hadoop's
// and HBase's, at every protection. gateway may act for bob. A token's password is "secret", and
// the tokens of "expired" and "standby" are refused in those ways.
//
// Each line of its input is a command, which it answers with one line:
//   hadoop|hbase PORT QOP LOGIN MESSAGE...   calls on a new connection; "big" is 200,000 bytes
//   stock PORT QOP LOGIN                     reads a row through HBase's public API
//   subclasses PORT QOP LOGIN                passes two subclasses of TaskStatus, and gets them back
// LOGIN is simple:USER, keytab:USER, keytab:USER:ACTS_FOR or token:USER:PASSWORD.
import java.io.*;
import java.net.InetSocketAddress;
import java.security.PrivilegedExceptionAction;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.ipc.*;
import org.apache.hadoop.hbase.protobuf.generated.AuthenticationProtos;
import org.apache.hadoop.hbase.security.User;
import org.apache.hadoop.io.*;
import org.apache.hadoop.ipc.*;
import org.apache.hadoop.ipc.proto.GenericRefreshProtocolProtos.*;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.*;
import org.apache.hadoop.security.authorize.ProxyUsers;
import org.apache.hadoop.security.token.*;
import org.apache.hbase.thirdparty.com.google.protobuf.*;

public class Secured {
  static final String PRINCIPAL = "echo/localhost@STAGECOACH.TEST", KEY = "echo.principal";
  static final Text KIND = new Text("HBASE_AUTH_TOKEN");
  static final Map<String, String> PROTECTIONS = Map.of("auth", "authentication", "auth-int", "integrity", "auth-conf", "privacy");
  static final Configuration base = HBaseConfiguration.create();
  static String keytabs;

  @ProtocolInfo(protocolName = "echo.Echo", protocolVersion = 1)
  @KerberosInfo(serverPrincipal = KEY)
  @TokenInfo(Selector.class)
  public interface Pb extends GenericRefreshProtocolService.BlockingInterface {}

  public abstract static class TaskStatus implements Writable {
    int progress;
    public void write(DataOutput o) throws IOException { o.writeInt(progress); }
    public void readFields(DataInput i) throws IOException { progress = i.readInt(); }
    public String toString() { return getClass().getSimpleName() + "=" + progress; }
  }
  public static class MapStatus extends TaskStatus {}
  public static class ReduceStatus extends TaskStatus {}

  @ProtocolInfo(protocolName = "echo.Tasks", protocolVersion = 1)
  @TokenInfo(Selector.class)
  public interface Tasks { TaskStatus advance(TaskStatus s) throws IOException; }
  public static class Advancer implements Tasks {
    public TaskStatus advance(TaskStatus s) { if (s != null) s.progress++; return s; }
  }

  // A token's identifier is its owner, as a Text.
  public static class Owner extends TokenIdentifier {
    final Text name = new Text();
    public Text getKind() { return KIND; }
    public UserGroupInformation getUser() { return UserGroupInformation.createRemoteUser(name.toString()); }
    public void write(DataOutput o) throws IOException { name.write(o); }
    public void readFields(DataInput i) throws IOException { name.readFields(i); }
  }
  public static class Passwords extends SecretManager<Owner> {
    public Owner createIdentifier() { return new Owner(); }
    protected byte[] createPassword(Owner o) { return "secret".getBytes(); }
    public byte[] retrievePassword(Owner o) throws InvalidToken {
      if (o.name.toString().equals("expired")) throw new InvalidToken("the token has expired");
      return createPassword(o);
    }
    public byte[] retriableRetrievePassword(Owner o) throws IOException {
      if (o.name.toString().equals("standby")) throw new StandbyException("not active");
      return retrievePassword(o);
    }
  }
  public static class Selector implements TokenSelector<Owner> {
    @SuppressWarnings("unchecked")
    public Token<Owner> selectToken(Text service, Collection<Token<? extends TokenIdentifier>> all) {
      return all.isEmpty() ? null : (Token<Owner>) all.iterator().next();
    }
  }

  static Configuration at(String protection) {
    Configuration conf = new Configuration(base);
    conf.set("hadoop.rpc.protection", protection);
    conf.set("hbase.rpc.protection", protection);
    return conf;
  }

  static String describe(UserGroupInformation u) {
    return u.getUserName() + (u.getRealUser() == null ? "" : " via " + u.getRealUser().getUserName());
  }

  static int serveHadoop(Configuration conf) throws IOException {
    Pb echo = (controller, request) -> {
      String s = request.getIdentifier().equals("whoami") ? describe(org.apache.hadoop.ipc.Server.getRemoteUser()) : request.getIdentifier();
      return GenericRefreshResponseCollectionProto.newBuilder().addResponses(GenericRefreshResponseProto.newBuilder().setUserMessage(s)).build();
    };
    WritableRpcEngine.ensureInitialized();
    RPC.Server s = new RPC.Builder(conf).setProtocol(Pb.class).setInstance(GenericRefreshProtocolService.newReflectiveBlockingService(echo))
        .setBindAddress("127.0.0.1").setPort(0).setNumHandlers(4).setSecretManager(new Passwords()).build();
    s.addProtocol(RPC.RpcKind.RPC_WRITABLE, Tasks.class, new Advancer());
    s.start();
    return s.getPort();
  }

  static Descriptors.ServiceDescriptor echoService() throws Exception {
    Descriptors.FileDescriptor wrappers = StringValue.getDescriptor().getFile();
    DescriptorProtos.FileDescriptorProto.Builder file = DescriptorProtos.FileDescriptorProto.newBuilder().setName("echo.proto").addDependency(wrappers.getName());
    String type = "." + StringValue.getDescriptor().getFullName();
    file.addServiceBuilder().setName("EchoService").addMethodBuilder().setName("Echo").setInputType(type).setOutputType(type);
    return Descriptors.FileDescriptor.buildFrom(file.build(), new Descriptors.FileDescriptor[] {wrappers}).getServices().get(0);
  }

  static int serveHBase(Configuration conf) throws Exception {
    Descriptors.ServiceDescriptor d = echoService();
    BlockingService echo = new BlockingService() {
      public Descriptors.ServiceDescriptor getDescriptorForType() { return d; }
      public Message getRequestPrototype(Descriptors.MethodDescriptor m) { return StringValue.getDefaultInstance(); }
      public Message getResponsePrototype(Descriptors.MethodDescriptor m) { return StringValue.getDefaultInstance(); }
      public Message callBlockingMethod(Descriptors.MethodDescriptor m, RpcController c, Message request) {
        return ((StringValue) request).getValue().equals("whoami") ? StringValue.of(describe(RpcServer.getRequestUser().get().getUGI())) : request;
      }
    };
    conf.setInt(org.apache.hadoop.hbase.ipc.RpcScheduler.IPC_SERVER_MAX_CALLQUEUE_LENGTH, 1000);
    RpcServer s = new NettyRpcServer(null, "echo", List.of(new RpcServer.BlockingServiceAndInterface(echo, null)),
        new InetSocketAddress("127.0.0.1", 0), conf, new FifoRpcScheduler(conf, 4), false);
    s.start();
    s.setSecretManager(new Passwords());
    return s.getListenerAddress().getPort();
  }

  static UserGroupInformation logIn(String[] login) throws IOException {
    if (login[0].equals("keytab")) {
      UserGroupInformation u = UserGroupInformation.loginUserFromKeytabAndReturnUGI(login[1], keytabs + "/" + login[1] + ".keytab");
      return login.length > 2 ? UserGroupInformation.createProxyUser(login[2], u) : u;
    }
    UserGroupInformation u = UserGroupInformation.createRemoteUser(login[1]);
    Owner owner = new Owner();
    owner.name.set(login[1]);
    if (login[0].equals("token")) u.addToken(new Token<Owner>(owner.getBytes(), login[2].getBytes(), KIND, new Text(HConstants.CLUSTER_ID_DEFAULT)));
    return u;
  }

  interface Echoer { String echo(String s) throws Exception; }

  static String say(Echoer e, List<String> messages) throws Exception {
    List<String> answers = new ArrayList<>();
    for (String m : messages) {
      String sent = m.equals("big") ? "x".repeat(200000) : m, got = e.echo(sent);
      answers.add(got.equals(sent) ? m : got);
    }
    return String.join(", ", answers);
  }

  static String run(List<String> words) throws Exception {
    int port = Integer.parseInt(words.get(1));
    InetSocketAddress address = new InetSocketAddress("127.0.0.1", port);
    Configuration conf = at(PROTECTIONS.get(words.get(2)));
    if (words.get(3).startsWith("simple")) conf.set("hbase.security.authentication", "simple");
    UserGroupInformation user = logIn(words.get(3).split(":"));
    List<String> messages = words.subList(4, words.size());
    switch (words.get(0)) {
      case "hadoop": {
        if (messages.contains("sleep:3500")) conf.setInt("ipc.ping.interval", 3000); // which also limits each step of SASL
        Pb p = RPC.getProxy(Pb.class, 1, address, user, conf, NetUtils.getDefaultSocketFactory(conf));
        return say(s -> p.refresh(null, GenericRefreshRequestProto.newBuilder().setIdentifier(s).build()).getResponses(0).getUserMessage(), messages);
      }
      case "subclasses": {
        Tasks t = RPC.getProxy(Tasks.class, 1, address, user, conf, NetUtils.getDefaultSocketFactory(conf));
        return t.advance(new MapStatus()) + " " + t.advance(new ReduceStatus()) + " " + t.advance(null);
      }
      case "stock": {
        conf.set("hbase.client.registry.impl", "org.apache.hadoop.hbase.client.RpcConnectionRegistry");
        conf.set("hbase.client.bootstrap.servers", "127.0.0.1:" + port);
        conf.set("hbase.master.kerberos.principal", "hbase/localhost@STAGECOACH.TEST"); // with two to choose from, it asks the server
        conf.set("hbase.regionserver.kerberos.principal", PRINCIPAL);
        conf.setInt("hbase.client.retries.number", 1);
        return user.doAs((PrivilegedExceptionAction<String>) () -> {
          try (Connection c = ConnectionFactory.createConnection(conf)) {
            return c.getClusterId() + " " + new String(c.getTable(TableName.META_TABLE_NAME).get(new Get("row".getBytes())).value());
          }
        });
      }
      default:
        conf.setBoolean("hbase.rpc.crypto.encryption.aes.enabled", messages.contains("aes"));
        try (NettyRpcClient client = new NettyRpcClient(conf)) {
          BlockingRpcChannel c = client.createBlockingRpcChannel(ServerName.valueOf("127.0.0.1", port, 1), User.create(user), 60000);
          Descriptors.MethodDescriptor m = echoService().getMethods().get(0);
          return say(s -> ((StringValue) c.callBlockingMethod(m, new HBaseRpcControllerImpl(), StringValue.of(s), StringValue.getDefaultInstance())).getValue(), messages);
        }
    }
  }

  public static void main(String[] a) throws Exception {
    keytabs = a[0];
    base.set("hadoop.security.authentication", "kerberos");
    base.set("hbase.security.authentication", "kerberos");
    base.set("hadoop.proxyuser.gateway.users", "bob");
    base.set("hadoop.proxyuser.gateway.hosts", "127.0.0.1");
    base.set("hadoop.security.auth_to_local", "RULE:[1:$1] DEFAULT");
    base.set(KEY, PRINCIPAL);
    base.setInt("ipc.client.connect.max.retries.on.sasl", 0); // else a refusal takes many seconds
    base.setInt("hbase.security.relogin.maxretries", 0);
    base.setInt("hbase.ipc.max.request.size", 1 << 20);
    RPC.setProtocolEngine(base, Pb.class, ProtobufRpcEngine2.class);
    org.apache.hadoop.hbase.security.SecurityInfo.addInfo("EchoService",
        new org.apache.hadoop.hbase.security.SecurityInfo(KEY, AuthenticationProtos.TokenIdentifier.Kind.HBASE_AUTH_TOKEN));
    UserGroupInformation.setConfiguration(base);
    UserGroupInformation.loginUserFromKeytab(PRINCIPAL, keytabs + "/echo.keytab");
    ProxyUsers.refreshSuperUserGroupsConfiguration(base);
    Configuration all = at(String.join(",", PROTECTIONS.values()));
    System.out.println("READY " + serveHadoop(all) + " " + serveHBase(all));

    for (Scanner in = new Scanner(System.in); in.hasNextLine(); ) {
      try { System.out.println("DONE " + run(List.of(in.nextLine().split(" ")))); }
      catch (Exception e) {
        Throwable t = e;
        while (!(t instanceof RemoteException) && t.getCause() != null) t = t.getCause();
        System.out.println("DONE ERR " + (t instanceof RemoteException r ? r.getClassName() : t.getClass().getName()) + ": " + String.valueOf(t.getMessage()).replace('\n', ' '));
      }
    }
    Runtime.getRuntime().halt(0);
  }
}
