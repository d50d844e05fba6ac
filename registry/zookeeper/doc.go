// Package zookeeper keeps a registry's names in ZooKeeper, and elects owners there.
//
// Pass a [Config] as the driver for URLs like "zk://h1:2181,h2:2181/registry":
//
//	reg, err := registry.Open(sys, url, conn.ClientConfig{}, zookeeper.Config{})
//
// Each provider is an ephemeral sequential node <root>/<name>/provider…, which
// holds its URL as text. [Elect] makes one of several servers a name's only provider.
//
// # Files
//
//	zookeeper.go                   Config, and the URL
//	registry.go directory.go       the operations of a registry.Registry
//	gather.go                      reading many nodes at once
//	election.go candidate.go       an Election, and its actor
//	campaign.go                    a candidate's queueing, and an owner's proof of life
//	client.go                      the actor that runs operations and renews the session
//	session.go nodes.go            one session, and its nodes
//	dialer.go socket.go            its sockets
//	errors.go                      what the errors of package zk mean
package zookeeper
