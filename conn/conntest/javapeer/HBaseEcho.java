// HBaseEcho: a peer built on HBase's own NettyRpcServer and NettyRpcClient.
//   server        serves EchoService on 127.0.0.1; each method takes and returns a StringValue
//   client PORT   prints one line per scenario
import java.io.*;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.concurrent.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.ipc.*;
import org.apache.hadoop.hbase.security.User;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hbase.thirdparty.com.google.protobuf.*;
import org.apache.hbase.thirdparty.com.google.protobuf.DescriptorProtos.*;
import org.apache.hbase.thirdparty.com.google.protobuf.Descriptors.MethodDescriptor;
import org.apache.hbase.thirdparty.com.google.protobuf.Descriptors.ServiceDescriptor;

public class HBaseEcho {
  static final Configuration conf = HBaseConfiguration.create();

  static ServiceDescriptor describe(String service, String... methods) throws Exception {
    ServiceDescriptorProto.Builder s = ServiceDescriptorProto.newBuilder().setName(service);
    String type = "." + StringValue.getDescriptor().getFullName();
    for (String m : methods) s.addMethodBuilder().setName(m).setInputType(type).setOutputType(type);
    Descriptors.FileDescriptor wrappers = StringValue.getDescriptor().getFile();
    FileDescriptorProto file = FileDescriptorProto.newBuilder().setName("echo.proto").addDependency(wrappers.getName()).addService(s).build();
    return Descriptors.FileDescriptor.buildFrom(file, new Descriptors.FileDescriptor[] {wrappers}).getServices().get(0);
  }

  static List<Cell> cells(HBaseRpcController c) throws IOException {
    List<Cell> all = new ArrayList<>();
    for (CellScanner s = c.cellScanner(); s != null && s.advance(); ) all.add(KeyValueUtil.copyToNewKeyValue(s.current()));
    return all;
  }

  static String act(String method, String s, HBaseRpcController c) throws IOException {
    RpcCall call = RpcServer.getCurrentCall().get();
    if (method.equals("Cells")) c.setCellScanner(CellUtil.createCellScanner(cells(c)));
    switch (s) {
      case "fail": throw new FileNotFoundException("boom");
      case "final": throw new DoNotRetryIOException("boom");
      case "long": throw new FileNotFoundException("x".repeat(100000));
      case "whoami": return call.getRequestUserName().get();
      case "lane": return call.getPriority() > 10 ? "priority" : call.getPriority() == 5 ? "replication" : "normal";
      case "minutes": return String.valueOf(Math.round(call.getTimeout() / 60000.0));
      case "tenant": return new String(call.getRequestAttribute("tenant"));
      default: return s;
    }
  }

  static void serve() throws Exception {
    ServiceDescriptor d = describe("EchoService", "Echo", "Cells", "Busy");
    BlockingService service = new BlockingService() {
      public ServiceDescriptor getDescriptorForType() { return d; }
      public Message getRequestPrototype(MethodDescriptor m) { return StringValue.getDefaultInstance(); }
      public Message getResponsePrototype(MethodDescriptor m) { return StringValue.getDefaultInstance(); }
      public Message callBlockingMethod(MethodDescriptor m, RpcController c, Message request) throws ServiceException {
        try { return StringValue.of(act(m.getName(), ((StringValue) request).getValue(), (HBaseRpcController) c)); }
        catch (IOException e) { throw new ServiceException(e); }
      }
    };
    conf.setInt(RpcScheduler.IPC_SERVER_MAX_CALLQUEUE_LENGTH, 1000);
    RpcScheduler scheduler = new FifoRpcScheduler(conf, 4) {
      // The queue is always full for Busy.
      public boolean dispatch(CallRunner r) { return !r.getRpcCall().getMethod().getName().equals("Busy") && super.dispatch(r); }
    };
    Server owner = (Server) java.lang.reflect.Proxy.newProxyInstance(Server.class.getClassLoader(), new Class<?>[] {Server.class},
        (self, m, args) -> m.getReturnType() == boolean.class ? false : m.getReturnType() == ServerName.class ? ServerName.valueOf("echo", 1, 1) : null);
    RpcServer s = new NettyRpcServer(owner, "echo", List.of(new RpcServer.BlockingServiceAndInterface(service, null)),
        new InetSocketAddress("127.0.0.1", 0), conf, scheduler, false);
    s.start();
    System.out.println("READY " + s.getListenerAddress().getPort());
    System.in.read(); // ends with the process that started it
  }

  static BlockingRpcChannel channel;

  static HBaseRpcController controller(List<Cell> cells) {
    HBaseRpcController c = cells == null ? new HBaseRpcControllerImpl() : new HBaseRpcControllerImpl(CellUtil.createCellScanner(cells));
    c.setCallTimeout(120000);
    return c;
  }

  static String call(String service, String method, String s, HBaseRpcController c) throws Exception {
    MethodDescriptor m = describe(service, method).getMethods().get(0);
    return ((StringValue) channel.callBlockingMethod(m, c, StringValue.of(s), StringValue.getDefaultInstance())).getValue();
  }

  static Object scenario(String s) throws Exception {
    HBaseRpcController c = controller(null);
    switch (s) {
      case "priority": c.setPriority(HConstants.HIGH_QOS); return call("EchoService", "Echo", "lane", c);
      case "replication": c.setPriority(HConstants.REPLICATION_QOS); return call("EchoService", "Echo", "lane", c);
      case "tenant": c.setRequestAttributes(Map.of("tenant", "blue".getBytes())); return call("EchoService", "Echo", s, c);
      case "big": return call("EchoService", "Echo", "x".repeat(200000), c).length();
      case "busy": return call("EchoService", "Busy", s, c);
      case "nomethod": return call("EchoService", "Nope", s, c);
      case "noservice": return call("MissingService", "Echo", s, c);
      case "cells": {
        byte[] f = "f".getBytes();
        c = controller(List.of(new KeyValue("a".getBytes(), f, f, 1, new byte[3]), new KeyValue("b".getBytes(), f, f, 2, new byte[100000])));
        return call("EchoService", "Cells", s, c) + " " + cells(c);
      }
      case "threads": {
        List<Callable<Boolean>> calls = new ArrayList<>();
        for (int i = 0; i < 640; i++) { String m = "call " + i; calls.add(() -> m.equals(call("EchoService", "Echo", m, controller(null)))); }
        int right = 0;
        for (Future<Boolean> f : Executors.newFixedThreadPool(64).invokeAll(calls)) if (f.get()) right++;
        return right;
      }
      default: return call("EchoService", "Echo", s, c);
    }
  }

  static void client(int port) {
    User alice = User.create(UserGroupInformation.createRemoteUser("alice"));
    channel = new NettyRpcClient(conf).createBlockingRpcChannel(ServerName.valueOf("127.0.0.1", port, 1), alice, 120000);
    for (String s : "hello whoami lane priority replication minutes tenant big cells threads fail final busy nomethod noservice".split(" ")) {
      try { System.out.println(s + " OK " + scenario(s)); }
      catch (Exception e) {
        Throwable t = e;
        while (!(t instanceof RemoteWithExtrasException) && t.getCause() != null) t = t.getCause();
        System.out.println(s + " ERR " + (t instanceof RemoteWithExtrasException r
            ? r.getClassName() + " final=" + r.isDoNotRetry() + " overloaded=" + r.isServerOverloaded() : t.getClass().getName()));
      }
    }
  }

  public static void main(String[] a) throws Exception {
    if (a[0].equals("server")) serve(); else client(Integer.parseInt(a[1]));
    System.exit(0);
  }
}
