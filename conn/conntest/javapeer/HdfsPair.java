// HdfsPair: two real NameNodes with Kerberos at auth-conf, as hdfs/localhost, on 127.0.0.1.
// Its arguments are an empty directory and the keytab. The first starts as the active one,
// and has /alice/notes, which only alice may list.
//
// Each line of its input is a command, which it answers with one line:
//   active N                         makes that one active, and the other a standby
//   token FILE WRITABLE|PROTOBUF     writes a token file, with a delegation token of alice
import java.io.File;
import java.security.PrivilegedExceptionAction;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.*;
import org.apache.hadoop.hdfs.server.protocol.NamenodeProtocols;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.*;
import org.apache.hadoop.security.token.Token;

public class HdfsPair {
  public static void main(String[] a) throws Exception {
    Configuration conf = new HdfsConfiguration();
    conf.set("hadoop.tmp.dir", a[0]);
    conf.set("hadoop.security.authentication", "kerberos");
    conf.set("hadoop.rpc.protection", "privacy");
    conf.set("dfs.namenode.kerberos.principal", "hdfs/localhost@STAGECOACH.TEST");
    conf.set("dfs.namenode.keytab.file", a[1]);
    conf.setBoolean("dfs.block.access.token.enable", true);
    conf.setBoolean("dfs.ha.standby.checkpoints", false);
    UserGroupInformation.setConfiguration(conf);
    UserGroupInformation.loginUserFromKeytab("hdfs/localhost", a[1]);
    MiniDFSCluster cluster = new MiniDFSCluster.Builder(conf, new File(a[0])).nnTopology(MiniDFSNNTopology.simpleHATopology()).numDataNodes(0).build();
    int active = 0;
    cluster.transitionToActive(active);
    cluster.getNameNodeRpc(active).mkdirs("/alice/notes", new FsPermission("700"), true);
    cluster.getNameNodeRpc(active).setOwner("/alice", "alice", "staff");
    cluster.getNameNodeRpc(active).setPermission("/alice", new FsPermission("700"));
    System.out.println("READY " + cluster.getNameNodePort(0) + " " + cluster.getNameNodePort(1));

    for (Scanner in = new Scanner(System.in); in.hasNextLine(); System.out.println("DONE ok")) {
      String[] words = in.nextLine().split(" ");
      if (words[0].equals("active")) {
        cluster.transitionToStandby(active);
        active = Integer.parseInt(words[1]);
        cluster.transitionToActive(active);
        continue;
      }
      NamenodeProtocols nameNode = cluster.getNameNodeRpc(active);
      UserGroupInformation alice = UserGroupInformation.createRemoteUser("alice", SaslRpcServer.AuthMethod.KERBEROS);
      Token<?> token = alice.doAs((PrivilegedExceptionAction<Token<?>>) () -> nameNode.getDelegationToken(new Text("yarn")));
      token.setService(new Text("ha-hdfs:pair"));
      Credentials all = new Credentials();
      all.addToken(new Text("job"), new Token<>(new byte[] {1}, new byte[] {2}, new Text("mapreduce.job"), new Text("job")));
      all.addToken(token.getService(), token);
      all.addSecretKey(new Text("shuffle"), new byte[] {3});
      all.writeTokenStorageFile(new Path("file:" + words[1]), conf, Credentials.SerializedFormat.valueOf(words[2]));
    }
    Runtime.getRuntime().halt(0);
  }
}
