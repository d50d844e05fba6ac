// Package registry finds services by name, and survives the loss of a server.
//
// A provider publishes its address with [Bind]. A consumer gets a [Proxy] from
// [Lookup]: a dispatch.Target that spreads calls over the name's providers, and
// moves a call to another one whenever that is safe.
//
//	reg, err := registry.Open(sys, "stagecoach://10.0.0.1", clientConfig)
//	binding, err := registry.Bind(ctx, sys, reg, "HelloService", server.Addr().String())
//
//	hello, err := registry.Lookup(sys, "stagecoach://10.0.0.1/HelloService", registry.Config{Client: clientConfig})
//	greeting, err := SayHello.Call(ctx, hello, "Ada")
//
// Any program can [Host] the embedded registry. Package zookeeper keeps the names
// in ZooKeeper instead, and [Fixed] and [DNS] need no registry at all.
package registry
