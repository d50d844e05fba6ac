// Hdfs: a real NameNode without DataNodes, on 127.0.0.1. Its argument is an empty directory.
import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.namenode.NameNode;

public class Hdfs {
  public static void main(String[] a) throws Exception {
    Configuration conf = new Configuration();
    conf.set("fs.defaultFS", "hdfs://127.0.0.1:0");
    conf.set("dfs.namenode.http-address", "127.0.0.1:0");
    conf.set("dfs.namenode.name.dir", new File(a[0], "name").toURI().toString());
    conf.set("hadoop.tmp.dir", a[0]);
    conf.setInt("dfs.ls.limit", 2); // so that a short listing has several pages
    NameNode.format(conf);
    System.out.println("READY " + new NameNode(conf).getNameNodeAddress().getPort());
    System.in.read(); // ends with the process that started it
    Runtime.getRuntime().halt(0);
  }
}
