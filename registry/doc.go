// Package registry finds services by name, and survives the loss of a server.
//
// A provider calls [Open] to reach a [Registry], and [Bind] to publish its address
// there. A consumer gets a [Proxy] from [Lookup]: a dispatch.Target that spreads
// calls over the name's providers, and moves a call to another one whenever that is
// safe. [Watch] reports a name's providers as they come and go.
//
// Any program can [Host] the embedded registry. Package zookeeper keeps the names
// in ZooKeeper instead. [Fixed] and [DNS], given to [LookupIn], need no registry.
//
// # Files
//
// Where names are kept:
//
//	registry.go             the interfaces, and Open
//	host.go embedded.go     the embedded registry's service, and its client
//	sources.go              a fixed list, and DNS
//
// The actors that keep in touch with a registry:
//
//	bind.go                 holds a provider's lease
//	watch.go                follows a name
//
// A proxy:
//
//	proxy.go                Lookup
//	failover.go errors.go   one call, on its caller's goroutine
//	view.go balance.go      what a caller knows of the providers, and how it picks one
//	proxy_actor.go          the actor that makes the views, and owns the following
//	providers.go health.go  the providers, their clients and their health
//	backlog.go              unwritten sends, on their way from a failed provider to another
//	streams.go              open streams, which end when their keys move
package registry
